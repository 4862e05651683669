from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    """The caller's axes, or those of a new figure that `plt.show()` will show."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes or None; got {type(ax).__name__}")
    return ax
