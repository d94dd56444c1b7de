"""The `impute` analysis and its report."""

from jaxnbda.analyses.impute import page  # noqa: F401 (registers with report.build_page)
