"""The tables that scripts/benchmark prints."""

from __future__ import annotations

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import SCRIPTS_DIRECTORY
from benchmarks.processes import print_table, run_command, run_process, run_task

Rows = Iterator[tuple[Any, ...]]


class SweepJob(NamedTuple):
    file_name: str
    learner_count: int
    replicate_count: int


class InputSize(NamedTuple):
    animal_count: int
    event_count: int
    group_count: int
    replicate_fraction: float


class Feature(NamedTuple):
    replicate_count: int  # 0 if the feature has no replicates
    command: tuple[Any, ...] | None


PAPER_TABLE = "wild_hoppitt_or5.csv"
DOLPHIN_TABLE = "sarasota_dolphins_2013_gbi.csv"
SWEEP_JOBS = (
    SweepJob(PAPER_TABLE, 20, 20_000),
    SweepJob("wytham_tits_gbi.csv", 30, 5_000),
    SweepJob(DOLPHIN_TABLE, 20, 5_000),
    SweepJob("tits_spring_2021_gbi.csv", 25, 5_000),
    SweepJob(PAPER_TABLE, 50, 5_000),
)
# The case, the call, and R's CPU seconds from baselines/README.md. Repeating these in R would take many minutes.
RECORDED_R_TIMES = (
    ("oada_plain", "fit_batch", 0.152),
    ("whales_ties", "fit", 36.95),
    ("compare_unconstrained", "compare", 12.8),
    ("compare_tada_baselines", "compare", 9.2),
    ("fledglings_published", "compare", 29.5),
    ("fledglings_constant", "compare", 23.4),
)
# Animals, events, covariates, their form, and replicates.
BATCH_JOBS = (
    (30, 20, 1, "multiplicative", 4_000),
    (30, 20, 2, "multiplicative", 4_000),
    (45, 40, 1, "multiplicative", 4_000),
    (100, 70, 3, "multiplicative", 1_000),
    (250, 150, 1, "multiplicative", 1_000),
    (30, 20, 1, "additive", 4_000),
    (60, 40, 2, "additive", 2_000),
)
# A run times each program once, for under a second, so the one with the median ratio is reported.
BATCH_RUN_COUNT = 5
REPLICATED_ANALYSES = ("TADA batch, constant", "TADA batch, weibull", "bootstrap", "power", "uncertainty")
# Animals, events and replicates.
REPLICATED_SIZES = ((30, 20, 1_000), (120, 80, 500))
# The case, and the CPU seconds of NBDA's fit without standard errors, from design/models.md.
RECORDED_RANDOM_TIMES = (("random_oada_id", 0.6), ("random_sd_zero", 0.4))
# The case, and the CPU seconds of complexNBDA's fit from one start, from design/models.md.
RECORDED_RULE_TIMES = (("rule_frequency", 4.3), ("rule_frequency_unbounded", 2.1), ("rule_threshold", 0.9))
# The method, the random effects, animals and tasks.
RANDOM_JOBS = (("oada", ["id"], 500, 3), ("tada", ["id"], 500, 3), ("tada", ["id", "diffusion"], 500, 3))
STRUCTURED_JOBS = (
    ("diffusions with an s each", 12),
    ("diffusions with an s each", 24),
    ("animals, TADA with presence", 3_000),
    ("animals, 30 sparse networks, simulate", 3_000),
)
# STbayes's effective draws per CPU second, from baselines/sampling/results.md.
RECORDED_STBAYES_RATES = {"small": 32, "medium": 0.53}
INPUT_SIZES = {
    "small": InputSize(30, 20, 200, 1),
    "real": InputSize(250, 150, 1_500, 1),
    "ten times": InputSize(2_500, 1_500, 15_000, 0.1),
}
SWEEP_COMMAND = ("sweep", "{sightings}", "--id", "id", "--group", "group", "--learners", 20, "--s", 8)
FEATURES = {
    "read": Feature(0, ("check", "{study}")),
    "sweep": Feature(10_000, SWEEP_COMMAND),
    "sweep --raw": Feature(2_000, (*SWEEP_COMMAND, "--raw")),
    "fit": Feature(0, ("fit", "{study}", "--no-limits")),
    "limits": Feature(0, ("fit", "{study}")),
    "report": Feature(0, None),
    "compare": Feature(0, ("compare", "{study}")),
    "simulate": Feature(1_000, ("simulate", "{study}", "--parameters", "s:n0=3")),
    "fit_batch": Feature(500, None),
    "bootstrap": Feature(200, ("bootstrap", "{study}")),
}


def has_nbda() -> bool:
    if not shutil.which("Rscript"):
        return False
    return subprocess.run(["Rscript", "-e", "library(NBDA)"], capture_output=True).returncode == 0


def measure_sweep_rates(shared_directory: Path, work_directory: Path) -> Rows:
    baseline = shared_directory / "baselines/compiled_sweep.py"
    for file_name, learner_count, replicate_count in SWEEP_JOBS:
        arguments = shared_directory / "sightings" / file_name, learner_count, replicate_count
        runs = [run_process(sys.executable, baseline, *arguments, core_count=1) for _ in range(3)]
        baseline_rate = statistics.median(float(run.last_line.split()[0]) for run in runs)
        published_rate, default_rate = run_task("measure_sweep_rates", *arguments, core_count=1)[0]
        two_core_rate = run_task("measure_sweep_rates", *arguments, core_count=2)[0][0]
        ratios = published_rate / baseline_rate, default_rate / baseline_rate, two_core_rate / published_rate
        yield file_name, learner_count, baseline_rate, published_rate, default_rate, *ratios


def measure_peer_rates(shared_directory: Path, work_directory: Path) -> Rows:
    table = shared_directory / "sightings" / PAPER_TABLE
    yield "plain JAX with jaxopt", run_task("measure_plain_jax_rate", table, 20, core_count=1)[0]
    if has_nbda():
        script = shared_directory / "baselines/sweep_in_r.R"
        run = run_process("Rscript", script, table, 20, 8, "1,4,10,18", work_directory / "r.csv", core_count=1)
        yield "R's NBDA", 1 / float(run.output.split()[-1])


def measure_commands(shared_directory: Path, work_directory: Path) -> Rows:
    tables = shared_directory / "sightings"
    paper = "sweep", tables / PAPER_TABLE, "--learners", 20
    all_dolphins = "sweep", tables / "sarasota_dolphins_1993_2014_long.csv", "--id", "Code", "--group", "Group"
    whales = "sweep", tables / "kitimat_humpbacks_long.csv", "--id", "id", "--group", "groupid", "--exclude", 72
    commands = {
        "the paper's job, --noise beta": (*paper, "--s", 8, "--noise", "beta"),
        "the same with default noise": (*paper, "--s", 8),
        "with --raw": (*paper, "--s", 8, "--raw"),
        "choosing s and calibrating": (*paper, "--calibrate"),
        "50 values of s": (*paper, "--s", "0.5:25:0.5"),
        "545 dolphins": ("sweep", tables / DOLPHIN_TABLE, "--learners", 20, "--s", 8),
        "1,921 dolphins": (*all_dolphins, "--learners", 20, "--s", 8),
        "529 whales, 60 learners, choosing s": (*whales, "--learners", 60),
        "529 whales, 245 learners, choosing s": (*whales, "--learners", 245),
        "a small fit": ("fit", shared_directory / "cases/oada_additive/study.toml"),
    }
    for index, (name, arguments) in enumerate(commands.items()):
        cache_directory = work_directory / f"command{index}"
        cold, cached = (run_command(*arguments, "--seed", seed, cache_directory=cache_directory) for seed in (1, 2))
        yield name, cold.seconds, cached.seconds, cold.cpu_seconds, max(cold.peak_megabytes, cached.peak_megabytes)
    usage = run_process(sys.executable, "-m", "jaxnbda", "--help")
    yield "--help", usage.seconds, "", usage.cpu_seconds, usage.peak_megabytes


def measure_fits(shared_directory: Path, work_directory: Path) -> Rows:
    for case, call, r_seconds in RECORDED_R_TIMES:
        path = shared_directory / "cases" / case / "study.toml"
        seconds = run_task("time_case", path, call)[0]
        yield case, call, seconds, f"{r_seconds} (recorded)", r_seconds / seconds
        if call == "fit_batch" and has_nbda():
            run_task("write_r_inputs", path, work_directory)
            run = run_process("Rscript", SCRIPTS_DIRECTORY / "benchmarks/nbda.R", work_directory, core_count=1)
            measured_seconds = float(run.output.split()[-1])
            yield case, call, seconds, f"{measured_seconds:.3g} (this run)", measured_seconds / seconds


def measure_batch_rates(shared_directory: Path, work_directory: Path) -> Rows:
    def run_comparison(job: Sequence[Any]) -> tuple[float, float, float, str]:
        output = run_process(sys.executable, shared_directory / "baselines/compare_batch.py", *job, core_count=1).output
        match = re.search(r"lower in (\S+).*product (\d+), baseline (\d+)", output, re.DOTALL)
        assert match is not None, output
        lower_proportion, rate, baseline_rate = match[1], float(match[2]), float(match[3])
        return rate / baseline_rate, baseline_rate, rate, lower_proportion

    for job in BATCH_JOBS:
        runs = sorted(run_comparison(job) for _ in range(BATCH_RUN_COUNT))
        ratio, baseline_rate, rate, lower_proportion = runs[len(runs) // 2]
        yield *job, baseline_rate, rate, ratio, f"{runs[0][0]:.2f} to {runs[-1][0]:.2f}", lower_proportion


def measure_replicated_analyses(shared_directory: Path, work_directory: Path) -> Rows:
    for size in REPLICATED_SIZES:
        for name in REPLICATED_ANALYSES:
            yield name, *size, run_task("time_replicated_analysis", name, *size, core_count=1)[0]


def measure_structured_studies(shared_directory: Path, work_directory: Path) -> Rows:
    for name, size in STRUCTURED_JOBS:
        seconds, megabytes = run_task("time_structured_study", name, size)
        yield f"{size:,} {name}", *seconds, megabytes


def measure_feature_cases(shared_directory: Path, recorded_times: Sequence[tuple[str, float]]) -> Rows:
    for case, r_seconds in recorded_times:
        path = shared_directory / "feature_cases" / case / "study.toml"
        seconds, megabytes = run_task("time_fit_without_limits", path)
        yield f"{case}, without limits", "", seconds, megabytes, r_seconds / seconds


def measure_rules(shared_directory: Path, work_directory: Path) -> Rows:
    return measure_feature_cases(shared_directory, RECORDED_RULE_TIMES)


def measure_random_effects(shared_directory: Path, work_directory: Path) -> Rows:
    yield from measure_feature_cases(shared_directory, RECORDED_RANDOM_TIMES)
    for method, terms, animal_count, task_count in RANDOM_JOBS:
        seconds, megabytes = run_task("time_random_effects", method, terms, animal_count, task_count)
        yield f"{method}, {' and '.join(terms)}, {animal_count} animals in {task_count} tasks", *seconds, megabytes, ""


def measure_sampling(shared_directory: Path, work_directory: Path) -> Rows:
    for name, recorded_rate in RECORDED_STBAYES_RATES.items():
        path = shared_directory / "baselines/sampling" / name / "study.toml"
        rate = run_task("measure_sampling_rate", path)[0]
        runs = [run_command("sample", path, cache_directory=work_directory / f"sample_{name}") for _ in range(2)]
        yield name, recorded_rate, rate, rate / recorded_rate, *(run.cpu_seconds for run in runs)


def measure_features(shared_directory: Path, work_directory: Path) -> Rows:
    for size_name, size in INPUT_SIZES.items():
        directory = work_directory / size_name
        run_task("write_inputs", directory, size.animal_count, size.event_count, size.group_count)
        paths = {"study": directory / "study.toml", "sightings": directory / "sightings.csv"}
        for index, (name, feature) in enumerate(FEATURES.items()):
            replicate_count = int(feature.replicate_count * size.replicate_fraction)
            python_seconds, megabytes = run_task("time_feature", directory, name, replicate_count)
            command_seconds: list[Any] = ["", ""]
            if feature.command:
                arguments = [str(part).format(**paths) for part in feature.command]
                if replicate_count:
                    arguments += ["--replicates", str(replicate_count)]
                runs = [run_command(*arguments, cache_directory=directory / f"cache{index}") for _ in range(2)]
                command_seconds = [run.seconds for run in runs]
                megabytes = max(megabytes, runs[0].peak_megabytes)
            yield size_name, name, replicate_count or "", *python_seconds, *command_seconds, megabytes


def measure_model_set(shared_directory: Path, work_directory: Path) -> Rows:
    run_task("write_model_set", work_directory / "set")
    run = run_command("compare", work_directory / "set/study.toml")
    yield run.seconds, run.peak_megabytes


# For each section: its rows, whether they need the shared directory, its title and its header.
SECTIONS = {
    "sweep": (
        measure_sweep_rates,
        True,
        "Sweep: fits a second on one core, without start-up",
        ("table", "learners", "compiled loop", "beta", "default", "beta / loop", "default / loop", "two cores / one"),
    ),
    "peers": (measure_peer_rates, True, "Other programs on the paper's table, one core", ("program", "fits a second")),
    "jobs": (
        measure_commands,
        True,
        "Whole commands, including tables and figures: seconds",
        ("job", "cold", "cached", "cold, CPU", "peak MB"),
    ),
    "fits": (
        measure_fits,
        True,
        "Fits with limits, and model tables: warm seconds",
        ("case", "call", "jaxnbda", "R", "ratio"),
    ),
    "batches": (
        measure_batch_rates,
        True,
        "Batches with limits: fits a second on one core",
        ("animals", "events", "covariates", "form", "replicates", "loop", "jaxnbda", "ratio", "range", "lower maxima"),
    ),
    "replicates": (
        measure_replicated_analyses,
        False,
        "Replicated analyses with two covariates: warm seconds on one core",
        ("analysis", "animals", "events", "replicates", "seconds"),
    ),
    "structure": (measure_structured_studies, False, "Structured studies: seconds", ("job", "cold", "warm", "peak MB")),
    "rules": (
        measure_rules,
        True,
        "Fits with transmission rules: seconds",
        ("job", "cold", "warm", "peak MB", "R (recorded) / warm"),
    ),
    "random": (
        measure_random_effects,
        True,
        "Fits with random effects: seconds",
        ("job", "cold", "warm", "peak MB", "R (recorded) / warm"),
    ),
    "sampling": (
        measure_sampling,
        True,
        "Bayesian fits: effective draws per CPU second, warm, and the CPU seconds of a whole command",
        ("study", "STbayes (recorded)", "jaxnbda", "ratio", "command cold", "cached"),
    ),
    "features": (
        measure_features,
        False,
        "Every feature on simulated inputs: seconds",
        ("input", "feature", "replicates", "Python cold", "warm", "command cold", "cached", "peak MB"),
    ),
    "models": (measure_model_set, False, "28,736 models of 310 animals", ("seconds", "peak MB")),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=sys.modules["__main__"].__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", default=list(SECTIONS)[:-1])
    parser.add_argument("--shared", type=Path, default=SCRIPTS_DIRECTORY.parents[1] / "shared", metavar="DIRECTORY")
    options = parser.parse_args()
    if unknown_sections := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown_sections.pop()!r}")
    with tempfile.TemporaryDirectory() as work_directory:
        for name in options.sections:
            measure_rows, needs_shared, title, header = SECTIONS[name]
            if needs_shared and not options.shared.is_dir():
                print(f"\nThe section {name} needs {options.shared}.")
            else:
                print_table(title, header, measure_rows(options.shared.resolve(), Path(work_directory)))
