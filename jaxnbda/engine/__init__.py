"""Host code that builds arrays and launches the functions of `core`."""
