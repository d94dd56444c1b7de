"""The `check` analysis and its report."""

from jaxnbda.analyses.check import page  # noqa: F401 (registers with report.build_page)
