"""The text of a result's report, for assertions about its wording."""


def get_report_text(result):
    """Return the printed report of `result` on one line, so that a phrase matches wherever the lines wrap."""
    return " ".join(repr(result).split())
