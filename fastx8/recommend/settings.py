"""A recommender's settings, checked. None is left for the solver to choose."""

from typing import Any, NamedTuple

from fastx8._base.checks import check_choice, check_flag, check_integer, check_number, check_seed
from fastx8._kernels.recommend.tables import MAX_FACTORS

_MAX_SWEEPS = 10**9
_NOT_TAKEN = {"bayes": ("reg", "learning_rate"), "als": ("learning_rate",), "sgd": (), "gd": ()}


class FitSettings(NamedTuple):
    solver: str
    rank_by: str
    n_factors: int | None
    n_iter: int | None
    reg: float | None
    learning_rate: float | None
    seed: int
    use_time: bool


def check_settings(params: dict[str, Any]) -> FitSettings:
    solver = check_choice("solver", params["solver"], _NOT_TAKEN)
    for name in _NOT_TAKEN[solver]:
        if params[name] is not None:
            takers = " or ".join(repr(s) for s, names in _NOT_TAKEN.items() if name not in names)
            raise ValueError(
                f"solver={solver!r} takes no {name}; got {params[name]!r}. "
                f"Leave it None, or choose solver={takers}"
            )

    use_time = check_flag("use_time", params["use_time"])
    if not use_time and params["rank_by"] == "rating":
        raise ValueError("rank_by='rating' never uses time, so leave out use_time=")

    def optional(check: Any, name: str, *bounds: float, **options: bool) -> Any:
        return None if params[name] is None else check(name, params[name], *bounds, **options)

    return FitSettings(
        solver,
        check_choice("rank_by", params["rank_by"], ("relevance", "rating")),
        optional(check_integer, "n_factors", 1, MAX_FACTORS),
        optional(check_integer, "n_iter", 1, _MAX_SWEEPS),
        # Without a penalty, a row with fewer ratings than factors has no single solution.
        optional(check_number, "reg", 0, 1e15, open_low=solver == "als"),
        optional(check_number, "learning_rate", 0, 1e15, open_low=True),
        check_seed(params["random_state"]),
        use_time,
    )


def refuse_rating_settings(settings: FitSettings, **arguments: object) -> None:
    """Events fit no rating model, so its settings would be ignored."""
    given = {
        name: getattr(settings, name) for name in ("n_factors", "n_iter", "reg", "learning_rate")
    }
    names = [name for name, value in (given | arguments).items() if value is not None]
    if settings.solver != "bayes":
        names.append("solver")
    if settings.rank_by != "relevance":
        names.append("rank_by")
    if names:
        raise ValueError(f"events have no ratings to model, so leave out {names[0]}=")
