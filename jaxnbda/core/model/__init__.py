"""The learning rate and the likelihood."""
