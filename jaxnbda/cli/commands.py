"""The application, its global options and its commands. The docstring of a command's function is its --help."""

from __future__ import annotations

from typing import Annotated

from typer import Exit, Option, Typer

import jaxnbda as nb
from jaxnbda.cli import cluster, fitting, impute, sampling, simulating, studies, subset, sweep
from jaxnbda.errors import InputError

# Plain help, since rich would take as long to import as all the rest.
app = Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"jaxnbda {nb.__version__}")
        raise Exit


@app.callback()
def apply_global_options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
    distributed: Annotated[
        bool,
        Option(
            "--distributed", help="Share the work with other processes. Under SLURM's srun it needs no other option."
        ),
    ] = False,
    coordinator: Annotated[
        str | None, Option(metavar="HOST:PORT", envvar="JAX_COORDINATOR_ADDRESS", help="Where process 0 listens.")
    ] = None,
    processes: Annotated[int | None, Option(envvar="JAX_NUM_PROCESSES", help="The number of processes.")] = None,
    process_id: Annotated[
        int | None, Option(envvar="JAX_PROCESS_ID", help="The index of this process, from 0.")
    ] = None,
) -> None:
    """Network-based diffusion analysis (NBDA) of social learning. To begin, try: jaxnbda init example"""
    if distributed:
        cluster.join_cluster(coordinator, processes, process_id)
    elif (coordinator, processes, process_id) != (None, None, None):
        # Otherwise every process would do all of the work, and all would write to one directory.
        raise InputError("A coordinator, process count or process id is set. Add --distributed, or unset it.")


app.command("init")(studies.run_init)
app.command("convert")(studies.run_convert)
app.command("check")(studies.run_check)
app.command("sweep")(sweep.run_sweep)
app.command("fit")(fitting.run_fit)
app.command("impute")(impute.run_impute)
app.command("compare")(fitting.run_compare)
app.command("subset")(subset.run_subset)
app.command("sample")(sampling.run_sample)
app.command("uncertainty")(fitting.run_uncertainty)
app.command("bootstrap")(simulating.run_bootstrap)
app.command("power")(simulating.run_power)
app.command("simulate")(simulating.run_simulate)
