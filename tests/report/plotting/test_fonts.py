"""Fallback fonts. They are taken from matplotlib's own files, so that no test depends on the system's."""

import warnings
from pathlib import Path

import matplotlib
import pytest

from jaxnbda.report.page import Plot
from jaxnbda.report.plotting import fonts

# DejaVu Sans lacks both characters, and STIXGeneral has the first.
HIRAGANA = "\N{HIRAGANA LETTER NO}"
IDEOGRAPH = "\N{CJK UNIFIED IDEOGRAPH-9BE8}"


@pytest.fixture(autouse=True)
def use_bundled_fonts(monkeypatch):
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", "STIXGeneral.ttf")
    monkeypatch.setattr(fonts.font_manager, "findSystemFonts", lambda: [str(path)])
    yield
    fonts._find_fallback_families.cache_clear()


def create_figure(text):
    return Plot(name="ids", caption="", draw=lambda canvas: canvas.text(0.5, 0.5, text, weight="bold")).create_figure()


@pytest.mark.parametrize("file_format", ["png", "pdf"])
def test_figure_takes_missing_glyphs_from_an_installed_font(file_format):
    with warnings.catch_warnings(action="error"):
        figure = create_figure(HIRAGANA)
        figure.render_image(file_format)
    assert figure.texts[0].get_fontfamily()[-1] == "STIXGeneral"
    assert figure.texts[0].get_fontweight() == "normal"


def test_figure_warns_once_if_no_font_has_a_glyph():
    with pytest.warns(UserWarning, match="fonts-noto-cjk") as caught:
        create_figure(IDEOGRAPH).render_image("png")
    assert len(caught) == 1
