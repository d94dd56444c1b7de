"""The content of a report, independent of its output format. All text is plain, and is never parsed as markup."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from jaxnbda.report.formatting import format_cell, format_percent, format_two_decimals, join_sentences

if TYPE_CHECKING:
    import pandas as pd

    from jaxnbda.report.plotting.canvas import Canvas


@dataclass(frozen=True)
class ReportTable:
    """A table with display headings, and the rules for rounding it.

    Attributes:
        caption: A description of the table.
        frame: The unrounded values, under their headings.
        csv_name: The file that has every row at full precision.
        percent_columns: The headings of proportions, which are shown as percentages.
        significant_digits: The precision of the numeric columns that have no other format.
        in_terminal: Whether the plain-text report includes the table.
        decimal_columns: The headings of values, such as AICc, that are shown to two decimals.
        paper_name: If given, the rounded table is also saved as paper_NAME.csv.
    """

    caption: str
    frame: pd.DataFrame
    _: KW_ONLY
    csv_name: str | None = None
    percent_columns: Collection[str] = ()
    significant_digits: int = 4
    in_terminal: bool = False
    decimal_columns: Collection[str] = ()
    paper_name: str | None = None

    @property
    def is_numeric(self) -> list[bool]:
        """Whether each column holds numbers, which are aligned to the right."""
        return [dtype.kind in "iuf" for dtype in self.frame.dtypes]

    def format_rows(self, max_rows: int) -> list[list[str]]:
        """Format the cells of the first `max_rows` rows."""
        formatters = [self._select_formatter(heading) for heading in self.frame.columns]
        rows = self.frame.head(max_rows).itertuples(index=False, name=None)
        return [[formatter(value) for formatter, value in zip(formatters, row, strict=True)] for row in rows]

    def describe_truncation(self, max_rows: int) -> str:
        """Say where the rows after the first `max_rows` are saved. Return an empty string if there are none."""
        if len(self.frame) <= max_rows:
            return ""
        return join_sentences(
            f"These are the first {max_rows} of {len(self.frame):,} rows.",
            f"All are saved in {self.csv_name}." if self.csv_name else "",
        )

    def _select_formatter(self, heading: str) -> Callable[[Any], str]:
        if heading in self.decimal_columns:
            return format_two_decimals
        if heading in self.percent_columns:
            return format_percent
        return partial(format_cell, significant_digits=self.significant_digits)


def select_and_rename(frame: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    """Select the columns that are keys of `headings`, in that order, and rename them to its values."""
    return frame[list(headings)].rename(columns=headings)


@dataclass(frozen=True)
class Plot:
    """A figure that is drawn on demand.

    Attributes:
        name: The stem of its file names, and the argument of `Result.plot` that selects it.
        caption: A description of the figure.
        draw: Draws the figure on an empty canvas.
    """

    name: str
    caption: str
    draw: Callable[[Canvas], object]

    def create_figure(self) -> Canvas:
        from jaxnbda.report.plotting.canvas import Canvas

        canvas = Canvas()
        self.draw(canvas)
        canvas.prepare_text()
        return canvas


@dataclass(frozen=True, kw_only=True)
class Page:
    """The content of one report. Empty paragraphs are skipped.

    Attributes:
        title: The heading, which the plain-text report omits if it is empty.
        findings: Paragraphs, of which the first is the main conclusion.
        warnings: Paragraphs that are marked as warnings.
        tables: The tables, in order.
        plots: The figures, of which the first is the default of `Result.plot`.
        methods: A paragraph for the methods section of a paper.
        references: The publications that `methods` cites.
        details: Paragraphs that only the HTML report shows.
    """

    title: str
    findings: Sequence[str]
    warnings: Sequence[str] = ()
    tables: Sequence[ReportTable] = ()
    plots: Sequence[Plot] = ()
    methods: str = ""
    references: Sequence[str] = ()
    details: Sequence[str] = ()
