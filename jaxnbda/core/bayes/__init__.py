"""The posterior density, and the chains that sample it."""
