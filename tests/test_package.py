"""The lazily imported public names."""

import jaxnbda as nb


def test_public_names_resolve_to_their_definitions():
    assert "fit" in nb.__all__
    assert [getattr(nb, name).__name__ for name in nb.__all__] == nb.__all__
    assert set(nb.__all__) <= set(dir(nb))
