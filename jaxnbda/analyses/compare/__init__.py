"""The `compare` analysis and its report."""

from jaxnbda.analyses.compare import page  # noqa: F401 (registers with report.build_page)
