"""Models and model sets, as the user specifies them."""
