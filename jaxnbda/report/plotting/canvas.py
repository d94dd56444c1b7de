"""The figure class of all reports. It does not modify pyplot, the backend or rcParams, which belong to the user."""

from __future__ import annotations

import io
import math
import re
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.text import Text

from jaxnbda.report.plotting.drawing import FONT_SIZE, PANEL_TITLE_ID
from jaxnbda.report.plotting.fonts import add_fallback_fonts

# Lengths are in inches.
FIGURE_WIDTH = 7.2  # the text width of a journal page
BOTTOM_MARGIN = 0.55
ROW_GAP = 0.85
TITLE_GAP = 0.1

DPI = 200
NOTEBOOK_PIXELS_PER_INCH = 100
PNG_COMPRESS_LEVEL = 3
# A legend with more entries than this has two columns.
MAX_SINGLE_ROW_LEGEND_ENTRIES = 3
# A title may be wrapped after any of these characters, which separate words or the parts of a parameter name.
_TITLE_SEPARATOR = re.compile(r"[ :|*+_\[(]")


class Canvas(Figure):
    """A figure with fixed margins in inches, since a layout engine would draw it an additional time."""

    def __init__(self) -> None:
        super().__init__(facecolor="white")
        self.set_layout_engine("none")
        FigureCanvasAgg(self)

    def add_panels(
        self,
        row_count: int = 1,
        column_count: int = 1,
        *,
        height: float,
        left: float = 0.75,
        right: float = 0.2,
        top: float = 0.35,
        column_gap: float = 0.8,
    ) -> list[Axes]:
        """Fill the figure with a grid of axes, and return them in row-major order.

        Args:
            row_count, column_count: The shape of the grid.
            height: The height of the figure, in inches.
            left, right, top: The margins, in inches.
            column_gap: The distance between columns, in inches.
        """
        self.set_size_inches(FIGURE_WIDTH, height)
        total_panel_width = FIGURE_WIDTH - left - right - column_gap * (column_count - 1)
        total_panel_height = height - top - BOTTOM_MARGIN - ROW_GAP * (row_count - 1)
        grid = self.add_gridspec(
            row_count,
            column_count,
            left=left / FIGURE_WIDTH,
            right=1 - right / FIGURE_WIDTH,
            bottom=BOTTOM_MARGIN / height,
            top=1 - top / height,
            wspace=column_gap * column_count / total_panel_width,
            hspace=ROW_GAP * row_count / total_panel_height,
        )
        panels = [self.add_subplot(grid[index]) for index in range(row_count * column_count)]
        for axes in panels:
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=FONT_SIZE - 1)
        return panels

    def add_panel_grid(
        self, panel_count: int, *, panel_height: float = 2.0, max_columns: int = 3, top: float = 0.35, **margins: float
    ) -> list[Axes]:
        """Add `panel_count` axes in as few rows as possible. Lengths are in inches, as for `add_panels`."""
        row_count = math.ceil(panel_count / max_columns)
        column_count = math.ceil(panel_count / row_count)
        height = top + row_count * (panel_height + ROW_GAP) - ROW_GAP + BOTTOM_MARGIN
        panels = self.add_panels(row_count, column_count, height=height, top=top, **margins)
        for unused_axes in panels[panel_count:]:
            unused_axes.remove()
        return panels[:panel_count]

    def add_legend(self, handles: list[Any]) -> None:
        """Add one legend for all panels, in the top margin."""
        column_count = len(handles) if len(handles) <= MAX_SINGLE_ROW_LEGEND_ENTRIES else 2
        self.legend(handles=handles, loc="upper center", ncols=column_count, frameon=False, fontsize=FONT_SIZE)

    def add_colour_bar(self, mappable: Any, label: str) -> Colorbar:
        """Add a colour bar to the right of the last panel, which needs a right margin of one inch."""
        box = self.axes[-1].get_position()
        colour_bar = self.colorbar(mappable, cax=self.add_axes((box.x1 + 0.025, box.y0, 0.02, box.height)))
        colour_bar.set_label(label, fontsize=FONT_SIZE)
        colour_bar.ax.tick_params(labelsize=FONT_SIZE - 1)
        return colour_bar

    def prepare_text(self) -> None:
        """Render all text literally, since an id can contain dollar signs, and in fonts that have its characters."""
        texts = self.findobj(Text)
        for text in texts:
            text.set(parse_math=False, usetex=False)
        add_fallback_fonts(texts)
        for text in texts:
            if text.get_gid() == PANEL_TITLE_ID:
                self._fit_title(text)

    def _fit_title(self, title: Text) -> None:
        """Wrap a title that would reach the next panel or the edge to two lines, and shrink it if it still would."""
        assert title.axes is not None
        box = title.axes.bbox
        next_panel_edges = [axes.bbox.x0 for axes in self.axes if axes.bbox.x0 >= box.x1 and axes.bbox.y1 == box.y1]
        max_width = min(next_panel_edges, default=self.bbox.x1) - box.x0 - TITLE_GAP * self.dpi
        if title.get_window_extent().width <= max_width:
            return
        text = title.get_text()
        middle = len(text) // 2
        break_indices = [match.end() for match in _TITLE_SEPARATOR.finditer(text)]
        index = min(break_indices, key=lambda index: abs(index - middle), default=middle)
        title.set(text=f"{text[:index].rstrip()}\n{text[index:]}", fontsize=FONT_SIZE - 1)
        title.set_fontsize((FONT_SIZE - 1) * min(1, max_width / title.get_window_extent().width))

    def render_image(self, file_format: Literal["png", "pdf"]) -> bytes:
        """Render the figure once. `savefig` would draw it twice, the first time for the layout engine."""
        buffer = io.BytesIO()
        original_dpi = self.dpi
        original_canvas = self.canvas
        try:
            self.set_dpi(DPI)
            if file_format == "png":
                FigureCanvasAgg(self).print_png(buffer, pil_kwargs={"compress_level": PNG_COMPRESS_LEVEL})
            else:
                FigureCanvasPdf(self).print_pdf(buffer, metadata={"CreationDate": None})
        finally:
            self.set_canvas(original_canvas)
            self.set_dpi(original_dpi)
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Display in a notebook, which otherwise shows figures only after pyplot has been imported."""
        return self.render_image("png"), {"width": round(NOTEBOOK_PIXELS_PER_INCH * self.get_figwidth())}
