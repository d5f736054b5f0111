"""`journal worker --processes N`."""
