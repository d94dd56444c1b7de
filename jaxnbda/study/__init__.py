"""Studies: reading, writing and converting them."""
