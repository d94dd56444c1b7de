"""The `fit` analysis and its report."""

from jaxnbda.analyses.fit import page  # noqa: F401 (registers with report.build_page)
