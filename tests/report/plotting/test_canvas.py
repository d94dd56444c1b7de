"""The layout of panel titles."""

from itertools import combinations

from jaxnbda.report.plotting.canvas import Canvas
from jaxnbda.report.plotting.drawing import PANEL_TITLE_ID, label_axes

NAMES = ["multiplicative:scale_within(body_mass)*sex[M]", "s:a", "s:" + "x" * 50, "s:grooming[weights=rate(solves)]"]


def test_long_titles_are_complete_and_do_not_overlap():
    canvas = Canvas()
    names = NAMES + NAMES[:2][::-1]
    for axes, name in zip(canvas.add_panel_grid(len(names)), names, strict=True):
        label_axes(axes, title=name)
    canvas.prepare_text()
    titles = canvas.findobj(lambda artist: artist.get_gid() == PANEL_TITLE_ID)
    assert [title.get_text().replace("\n", "") for title in titles] == names
    assert titles[1].get_text() == "s:a"
    boxes = [title.get_window_extent() for title in titles]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(canvas.bbox.contains(box.x1, box.y1) for box in boxes)
