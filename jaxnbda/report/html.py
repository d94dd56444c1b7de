"""Rendering of a page as self-contained HTML."""

from __future__ import annotations

import base64
from collections.abc import Mapping

import jinja2

from jaxnbda.report.page import Page
from jaxnbda.report.run import Run

MAX_DOCUMENT_ROWS = 100
MAX_FRAGMENT_ROWS = 20

_TEMPLATE = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
).get_template("page.html")


def render_document(page: Page, run: Run, images: Mapping[str, bytes]) -> str:
    """Render report.html. `images` has a PNG for the name of each of the page's plots."""
    return _render_template(page, run, images, is_document=True, max_rows=MAX_DOCUMENT_ROWS)


def render_fragment(page: Page, run: Run, images: Mapping[str, bytes]) -> str:
    """Render the same content for a notebook, with styles that apply only to the fragment."""
    return _render_template(page, run, images, is_document=False, max_rows=MAX_FRAGMENT_ROWS)


def _render_template(page: Page, run: Run, images: Mapping[str, bytes], *, is_document: bool, max_rows: int) -> str:
    encoded_images = {name: base64.b64encode(image).decode() for name, image in images.items()}
    return _TEMPLATE.render(page=page, run=run, images=encoded_images, is_document=is_document, max_rows=max_rows)
