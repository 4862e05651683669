"""What every plot shares: its axes, and users' text made safe to draw."""

from matplotlib.axes import Axes

from fastx8._base.text import printable


def axes_or_new(ax: Axes | None) -> Axes:
    """The caller's axes, or those of a new figure that `plt.show()` will show."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes or None; got {type(ax).__name__}")
    return ax


def as_label(text: object) -> str:
    """Users' text as Matplotlib must get it to draw it literally, in any file format.

    Control characters would break an SVG file, and text between dollar signs is a formula.
    """
    return printable(text).replace("$", r"\$")
