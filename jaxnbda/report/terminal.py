"""Rendering of a page as short, plain text."""

from __future__ import annotations

import shutil
import textwrap
import unicodedata

from jaxnbda.report.page import Page, ReportTable

MAX_LINE_WIDTH = 100
MAX_ROWS = 20
COLUMN_GAP = "  "
INPUT_HEADING = "What was read"


def format_page(page: Page) -> str:
    """Format the title, findings, terminal tables and warnings of `page`."""
    blocks = [
        f"{page.title}\n{'=' * len(page.title)}" if page.title else "",
        *(wrap_text(finding) for finding in page.findings),
        *(_format_table(table) for table in page.tables if table.in_terminal),
        *(wrap_text(f"Warning: {warning}") for warning in page.warnings if warning),
    ]
    return "\n\n".join(filter(None, blocks))


def format_input(description: str) -> str:
    """Format the description of an analysis's input, which follows its findings."""
    return f"{INPUT_HEADING}\n{'-' * len(INPUT_HEADING)}\n{wrap_text(description)}"


def wrap_text(text: str) -> str:
    """Wrap each line of `text` to the width of the terminal, or to MAX_LINE_WIDTH if that is less."""
    width = min(shutil.get_terminal_size((MAX_LINE_WIDTH, 0)).columns, MAX_LINE_WIDTH)
    # Ids, paths and options are never split, so that they can be copied.
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.splitlines()))


def _format_table(table: ReportTable) -> str:
    rows = [[str(heading) for heading in table.frame.columns], *table.format_rows(MAX_ROWS)]
    widths = [max(map(_measure_width, column)) for column in zip(*rows, strict=True)]
    lines = [COLUMN_GAP + COLUMN_GAP.join(map(_pad_cell, row, widths, table.is_numeric)).rstrip() for row in rows]
    return "\n".join(filter(None, [wrap_text(table.caption), *lines, table.describe_truncation(MAX_ROWS)]))


def _pad_cell(text: str, width: int, is_right_aligned: bool) -> str:
    padding = " " * (width - _measure_width(text))
    return padding + text if is_right_aligned else text + padding


def _measure_width(text: str) -> int:
    """Count the terminal columns of `text`. A Chinese or Japanese character takes two."""
    return sum(2 if unicodedata.east_asian_width(character) in ("W", "F") else 1 for character in text)
