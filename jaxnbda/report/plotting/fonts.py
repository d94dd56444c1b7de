"""Fallback fonts for the characters that matplotlib's default font lacks, such as those of Chinese and Japanese ids."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from jaxnbda.validation import format_items

# Font files with these words in their names are tried first, since they match the default font or cover most scripts.
PREFERRED_FILE_NAMES = ("notosanscjk-regular", "arial unicode", "msyh", "yugothr", "sans", "gothic")
# This font has a placeholder for every character.
PLACEHOLDER_FILE_NAME = "lastresort"


def add_fallback_fonts(texts: Iterable[Text]) -> None:
    """Append installed fonts to the font family of each of `texts` whose own font lacks some of its characters."""
    texts = [text for text in texts if not text.get_text().isascii()]
    if not texts:
        return
    default_font = font_manager.get_font(font_manager.findfont(texts[0].get_fontproperties()))
    characters = {character for text in texts for character in text.get_text() if character.isprintable()}
    families = _find_fallback_families(_select_missing(frozenset(characters), default_font))
    if not families:
        return
    for text in texts:
        # Only one weight of each fallback font is registered, and matplotlib logs a warning if asked for another.
        text.set(fontfamily=[*text.get_fontfamily(), *families], fontweight="normal")


@functools.cache
def _find_fallback_families(characters: frozenset[str]) -> tuple[str, ...]:
    """Return font families that together have glyphs for `characters`, and warn about any that no font has."""
    if not characters:
        return ()
    families = []
    for path, font in _load_system_fonts():
        missing = _select_missing(characters, font)
        if missing == characters:
            continue
        # matplotlib's list of fonts is cached, and lacks those that were installed later.
        font_manager.fontManager.addfont(path)
        families.append(font.family_name)
        if not missing:
            return tuple(families)
        characters = missing
    warnings.warn(
        f"No installed font has the characters {format_items(sorted(characters))}, so figures show boxes for them. "
        "Install a font that has them. For Chinese, Japanese and Korean on Debian, Ubuntu or Colab, run: "
        "apt-get install fonts-noto-cjk",
        stacklevel=1,
    )
    warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font", UserWarning)
    return tuple(families)


def _select_missing(characters: frozenset[str], font: FT2Font) -> frozenset[str]:
    return frozenset(character for character in characters if not font.get_char_index(ord(character)))


def _load_system_fonts() -> Iterator[tuple[str, FT2Font]]:
    """Yield the path and the content of each scalable font of the system, in order of preference."""
    for path in sorted(font_manager.findSystemFonts(), key=_rank_font_file):
        if PLACEHOLDER_FILE_NAME in Path(path).name.lower():
            continue
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if font.scalable:
            yield path, font


def _rank_font_file(path: str) -> tuple[list[bool], int, str]:
    """Return a sort key. A shorter name comes first, since it is usually the regular style."""
    name = Path(path).name.lower()
    return [word not in name for word in PREFERRED_FILE_NAMES], len(name), path
