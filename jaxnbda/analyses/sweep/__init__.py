"""The `sweep` analysis and its report."""

from jaxnbda.analyses.sweep import page  # noqa: F401 (registers with report.build_page)
