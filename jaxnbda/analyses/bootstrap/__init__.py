"""The `bootstrap` analysis and its report."""

from jaxnbda.analyses.bootstrap import page  # noqa: F401 (registers with report.build_page)
