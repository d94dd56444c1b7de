"""The `uncertainty` analysis and its report."""

from jaxnbda.analyses.uncertainty import page  # noqa: F401 (registers with report.build_page)
