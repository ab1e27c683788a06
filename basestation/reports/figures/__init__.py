"""The figures of `report --figures`."""
