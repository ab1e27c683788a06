"""How plans are compared and improved, on either model."""
