"""The networks of a diffusion."""
