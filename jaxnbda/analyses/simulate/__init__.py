"""The `simulate` analysis and its report."""

from jaxnbda.analyses.simulate import page  # noqa: F401 (registers with report.build_page)
