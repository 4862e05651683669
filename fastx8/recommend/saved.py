"""Factorisations and the rating model as named arrays, and back.

A file can hold anything, so reading checks all that the kernels rely on.
"""

import numpy as np

from fastx8._base.checks import check_choice, check_integer, check_number
from fastx8._base.estimator import State
from fastx8._kernels.recommend.tables import MAX_FACTORS, Embeddings
from fastx8.inputs import MAX_MAGNITUDE
from fastx8.recommend.cold_items import ColdItems
from fastx8.recommend.factors import ITEMS, USERS, Factorisation, Prior
from fastx8.recommend.rating_model import RatingModel
from fastx8.recommend.scale import Scale
from fastx8.recommend.solvers import SOLVERS
from fastx8.recommend.unseen import leverages

ROLES = ("user", "item")


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(what)


def checked_array(state: State, name: str, shape: tuple, *dtypes: type) -> np.ndarray:
    """The entry, if it is finite, and has the shape (None is any size) and one of the dtypes."""
    array, dtypes = state.get(name), dtypes or (np.float32,)
    if (
        not isinstance(array, np.ndarray)
        or array.dtype not in dtypes
        or array.ndim != len(shape)
        or any(want not in (None, size) for want, size in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"{name} must be a {np.dtype(dtypes[0])} array of shape {shape}")
    if array.dtype.kind == "f":
        ends = array.min(initial=0), array.max(initial=0)
        require(np.isfinite(ends).all(), f"{name} must be finite")
    return np.ascontiguousarray(array)


def factorisation_state(model: Factorisation, name: str) -> State:
    state: State = {f"{name}_n_factors": model.n_factors, f"{name}_weight": model.noise_precision}
    for role, side, prior in zip(ROLES, model.sides, model.priors, strict=True):
        parts = side._asdict() | prior._asdict()
        state |= {f"{name}_{role}_{key}": part for key, part in parts.items() if part is not None}
    return state


def _from_version_1(state: State, prefix: str, n_factors: int) -> State:
    """Version 1 kept vectors and the roots of noise weights in one table, the prior's mean last."""
    table = checked_array(state, f"{prefix}_table", (None, n_factors + 2))
    require(len(table) and table[:, -1].min() > 0, f"{prefix}_table must have positive weights")
    parts = {"vectors": table[:, :-1], "noise_weights": table[:, -1] ** 2, "mean": table[-1, :-1]}
    state = state | {f"{prefix}_{key}": part.copy() for key, part in parts.items()}
    if not checked_array(state, f"{prefix}_link", (None, n_factors + 1)).size:
        del state[f"{prefix}_link"]
    return state


def read_factorisation(state: State, name: str, sizes: list[int], version: int) -> Factorisation:
    n_factors = check_integer(f"{name}_n_factors", state.get(f"{name}_n_factors"), 1, MAX_FACTORS)
    weight = check_number(f"{name}_weight", state.get(f"{name}_weight"), 0, 1e15, open_low=True)
    width, sides, priors = n_factors + 1, [], []
    for role, n_rows, n_partners in zip(ROLES, sizes, sizes[::-1], strict=True):
        prefix, link, features = f"{name}_{role}", None, None
        if version == 1:
            state = _from_version_1(state, prefix, n_factors)
        vectors = checked_array(state, f"{prefix}_vectors", (n_rows + 1, width))
        weights = checked_array(state, f"{prefix}_noise_weights", (n_rows + 1,))
        require(weights.min() > 0, f"{prefix}_noise_weights must be positive")
        mean = checked_array(state, f"{prefix}_mean", (width,))
        precision = checked_array(state, f"{prefix}_precision", (width,))
        require(precision.min() >= 0, f"{prefix}_precision must not be negative")
        growth = check_number(f"{prefix}_growth", state.get(f"{prefix}_growth"), 0, 1)
        if f"{prefix}_link" in state:
            link = checked_array(state, f"{prefix}_link", (n_partners, width))
        if f"{prefix}_feature_weights" in state:
            features = checked_array(state, f"{prefix}_feature_weights", (None, width))
        sides.append(Embeddings(vectors, weights))
        priors.append(Prior(mean, precision, growth, link, features))
    model = Factorisation(tuple(sides), tuple(priors), weight)
    require(model.is_sound(), f"the {name} model must hold values below 10¹⁵")
    return model


def rating_model_state(model: RatingModel) -> State:
    state = factorisation_state(model.factorisation, "rating")
    if model.cold_items:
        state["cold_origin"], state["cold_user_moves"] = model.cold_items
    return state | {
        "solver": model.solver,
        "scale": np.array(model.scale),
        "user_unseen_shifts": model.unseen_shifts[USERS],
        "item_unseen_shifts": model.unseen_shifts[ITEMS],
        "unseen_variances": model.unseen_variances,
        "cost_history": model.cost_history,
        "validation_history": model.validation_history,
    }


def read_rating_model(state: State, counts: tuple[np.ndarray, ...], version: int) -> RatingModel:
    solver = check_choice("solver", state.get("solver"), SOLVERS)
    scale = Scale(*checked_array(state, "scale", (4,), np.float64).tolist())
    in_range = max(map(abs, scale)) <= 2 * MAX_MAGNITUDE
    require(in_range and scale.deviation > 0 and scale.low <= scale.high, "scale is impossible")
    model = read_factorisation(state, "rating", [own.size for own in counts], version)
    shifts, variances = [np.zeros(own.size + 1, np.float32) for own in counts], np.zeros(2)
    if version > 1:
        for side, role in enumerate(ROLES):
            shifts[side] = checked_array(state, f"{role}_unseen_shifts", shifts[side].shape)
        variances = checked_array(state, "unseen_variances", (2,), np.float64)
        require(variances.min() >= 0, "unseen_variances must not be negative")
    elif solver == "bayes":
        # Version 1 gave an unseen id the variance of the prior.
        for side in (USERS, ITEMS):
            variances[side] = np.sum(leverages(model, counts, side) / model.priors[side].precision)
    costs = checked_array(state, "cost_history", (None,), np.float64)
    rmses = checked_array(state, "validation_history", (None,), np.float64)
    cold, shape = None, model.sides[USERS].vectors.shape
    if model.priors[ITEMS].feature_weights is not None:
        origin = checked_array(state, "cold_origin", shape[1:])
        cold = ColdItems(origin, checked_array(state, "cold_user_moves", shape))
    return RatingModel(solver, scale, model, counts, tuple(shifts), variances, costs, rmses, cold)
