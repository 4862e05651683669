"""Figures as the tables of results spell them."""


def number(value):
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def duration(seconds):
    units = (("s", 1), ("ms", 1e-3), ("µs", 1e-6))
    unit, scale = next((pair for pair in units if seconds >= pair[1]), units[-1])
    return f"{number(float(f'{seconds / scale:.3g}'))} {unit}"


def describe(figure):
    value, name = figure["value"], figure["name"]
    if "by_size" in figure:
        ratios = " / ".join(f"{ratio:.3g}" for ratio in figure["by_size"])
        return f"{name}: {ratios}" + " (**loses**)" * is_miss(figure)
    if "peer_seconds" in figure:
        ratio = number(float(f"{value:.3g}"))
        text = f"**{ratio}×** {name.removeprefix('× ')}: {duration(figure['peer_seconds'])}"
    else:
        text = f"{name}: {number(value)}"
    low, high = figure.get("at_least"), figure.get("at_most")
    if low is not None:
        text += f" ({'at least' if value >= low else '**misses**'} {number(low)})"
    if high is not None:
        text += f" ({'at most' if value <= high else '**exceeds**'} {number(high)})"
    return text


def is_miss(figure):
    value = figure["value"]
    return not figure.get("at_least", value) <= value <= figure.get("at_most", value)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |\n" for row in lines)
