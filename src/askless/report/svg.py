"""A plot as an SVG element that can stand inside a page."""

import io
import warnings
from collections.abc import Callable
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from askless.report.plots import INK

_STYLE = {"svg.fonttype": "none", "font.size": 9.5} | dict.fromkeys(
    ("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK
)


def as_svg(
    draw: Callable[[Axes], object], inches: tuple[float, float], name: str, description: str
) -> Markup:
    """Draw on new axes. `name` must be unique in the page; `description` is for screen readers."""
    drawn = io.BytesIO()
    with style.context(["default", _STYLE | {"svg.hashsalt": name}]), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph|Matplotlib currently does not support"
        )  # the browser sets the text
        figure = Figure(figsize=inches, layout="constrained")
        draw(figure.subplots())
        figure.savefig(drawn, format="svg", transparent=True)
    root = ElementTree.fromstring(drawn.getvalue())
    for element in list(root.iter()):
        # HTML needs no namespaces, and the style sheet and group names would leak into the whole page.
        element[:] = [child for child in element if _local(child.tag) not in ("metadata", "style")]
        element.tag = _local(element.tag)
        element.attrib = {
            _local(key): value for key, value in element.items() if (element.tag, key) != ("g", "id")
        }
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": description}
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _local(name: str) -> str:
    return name.rpartition("}")[2]
