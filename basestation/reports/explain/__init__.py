"""Where one round's time went."""
