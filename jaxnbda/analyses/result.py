"""The base class of the results of all analyses."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import jax

from jaxnbda import __version__, report, runtime
from jaxnbda.io.atomic import parse_directory
from jaxnbda.report.output_directory import claim_output_directory
from jaxnbda.report.run import Run
from jaxnbda.report.terminal import format_input

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from jaxnbda.data.sightings.sightings import Sightings
    from jaxnbda.study.study import Study


def build_run(command: str, source: Sightings | Study, *, seed: int | None = None, **settings: Any) -> Run:
    """Record that `command` ran on `source` with `settings`, on the current devices."""
    return Run(
        command=command,
        settings=settings,
        seed=seed,
        inputs=source.checksums,
        description=source.describe(),
        version=__version__,
        device=runtime.describe_devices(),
        jax_version=jax.__version__,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The result of an analysis, which prints as a short report and displays with its figures in a notebook."""

    # The attributes that are tables, each saved under its own name unless it is None.
    TABLES: ClassVar[tuple[str, ...]]
    # Every `Plot.name` and `ReportTable.paper_name` that the page can have. `out` is checked before there is a page.
    FIGURES: ClassVar[tuple[str, ...]]
    PAPER_TABLES: ClassVar[tuple[str, ...]] = ()

    run: Run

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that `save` writes, by name."""
        tables = {name: getattr(self, name) for name in self.TABLES}
        return {name: table for name, table in tables.items() if table is not None}

    def plot(self, name: str | None = None) -> Figure:
        """Draw the figure that `save` writes under `name`, or the main figure by default."""
        return report.draw_figure(self, name)

    def save(self, folder: str | Path) -> None:
        """Write the tables, the figures, report.html and run.json, under the same conditions as `out=`."""
        directory = parse_directory("folder", folder)
        self._evaluate_lazy_fields()
        if runtime.is_leader():
            with claim_output_directory(directory, self.run.command):
                self._write_files(directory)

    def __repr__(self) -> str:
        return f"{report.format_report(self)}\n\n{format_input(self.run.description)}"

    def _repr_html_(self) -> str:
        return report.render_notebook_html(report.build_page(self), self.run)

    def _evaluate_lazy_fields(self) -> None:
        """Compute any lazy attribute that the report needs. Every process of a cluster must call this."""

    def _write_files(self, directory: Path) -> None:
        """Save in `directory`, which the caller holds with `claim_output_directory`."""
        report.save_report(report.build_page(self), self.tables(), self.run, directory)
