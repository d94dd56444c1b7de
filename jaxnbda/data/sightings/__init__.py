"""Sightings of groups, and the association indices computed from them."""
