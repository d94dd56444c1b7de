"""Rendering of results as text, HTML, figures and files. Nothing here computes a statistic.

Each analysis registers a function with `build_page`, and every output is rendered from the resulting `Page`.
Slow libraries are imported where they are used, so that printing a result does not import matplotlib.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from jaxnbda.errors import InputError, suggest_closest
from jaxnbda.report import staging, terminal
from jaxnbda.report.page import Page
from jaxnbda.report.run import Run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

REPORT_NAME = "report.html"
TABLE_NAME = "{}.csv"
PAPER_TABLE_NAME = "paper_{}.csv"
FIGURE_FORMATS = ("png", "pdf")


@functools.singledispatch
def build_page(result: object) -> Page:
    """Return the content of the report of `result`.

    Each analyses/COMMAND/page.py registers its classes. That package's `__init__` imports it, so a class is
    registered however it is imported, unpickling included.
    """
    raise TypeError(f"No page is registered for {type(result).__name__}. Register one with build_page.register.")


def format_report(result: object) -> str:
    """Return the short, plain-text report of `result`, without the description of its input."""
    return terminal.format_page(build_page(result))


def draw_figure(result: object, name: str | None = None) -> Figure:
    """Draw the figure of `result` called `name`, or its first figure if `name` is None."""
    plots = {plot.name: plot for plot in build_page(result).plots}
    if not plots:
        raise InputError("This result has no figure.")
    if name is None:
        name = next(iter(plots))
    if not isinstance(name, str) or name not in plots:
        hint = suggest_closest(str(name), plots)
        raise InputError(f"This result has no figure {name!r}, only {', '.join(plots)}.{hint}")
    return plots[name].create_figure()


def render_notebook_html(page: Page, run: Run) -> str:
    """Return `page` as an HTML fragment with embedded figures."""
    from jaxnbda.report import html

    images = {plot.name: plot.create_figure().render_image("png") for plot in page.plots}
    return html.render_fragment(page, run, images)


def save_report(page: Page, tables: Mapping[str, pd.DataFrame], run: Run, directory: Path) -> None:
    """Write the tables, the figures, report.html and run.json as one transaction.

    Args:
        page: The content of the report.
        tables: The full-precision tables, by file name without the suffix.
        run: The content of run.json.
        directory: The output directory, which the caller holds with `claim_output_directory`.
    """
    from jaxnbda.report import csv_writer, html

    with staging.stage_result(directory, run) as staging_directory:
        for name, frame in tables.items():
            csv_writer.write_csv(frame, staging_directory / TABLE_NAME.format(name))
        for table in page.tables:
            if table.paper_name:
                csv_writer.write_paper_table(table, staging_directory / PAPER_TABLE_NAME.format(table.paper_name))
        images = {}
        for plot in page.plots:
            figure = plot.create_figure()
            images[plot.name] = figure.render_image("png")
            (staging_directory / f"{plot.name}.png").write_bytes(images[plot.name])
            (staging_directory / f"{plot.name}.pdf").write_bytes(figure.render_image("pdf"))
        (staging_directory / REPORT_NAME).write_text(html.render_document(page, run, images), encoding="utf-8")


def list_file_names(tables: Iterable[str], paper_tables: Iterable[str], figures: Iterable[str]) -> list[str]:
    """List the files, other than run.json, that `save_report` writes for tables and figures with these names."""
    return [
        *map(TABLE_NAME.format, tables),
        *map(PAPER_TABLE_NAME.format, paper_tables),
        *(f"{name}.{suffix}" for name in figures for suffix in FIGURE_FORMATS),
        REPORT_NAME,
    ]


def preload_renderers() -> None:
    """Import the modules that `save_report` needs. Another thread can do so while XLA compiles."""
    for module in ("plotting.canvas", "html", "csv_writer"):
        importlib.import_module(f"{__name__}.{module}")
