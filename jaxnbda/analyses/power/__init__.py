"""The `power` analysis and its report."""

from jaxnbda.analyses.power import page  # noqa: F401 (registers with report.build_page)
