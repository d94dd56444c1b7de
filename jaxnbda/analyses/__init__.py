"""The public analyses. Each validates its arguments, runs the engine, and returns a frozen result with tables."""
