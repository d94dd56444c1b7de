"""The `sample` analysis and its reports."""

from jaxnbda.analyses.sample import page  # noqa: F401 (registers with report.build_page)
