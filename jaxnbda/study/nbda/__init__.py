"""Conversion of the objects of R's NBDA package."""
