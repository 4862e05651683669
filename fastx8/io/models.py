"""Saved models back into estimators."""

import os
from typing import Any

import fastx8
from fastx8._base.estimator import restore
from fastx8._base.model_file import read_model
from fastx8.io.files import StrPath

_KINDS = ("GaussianDetector", "Recommender")


def load(path: StrPath) -> Any:
    """Read a `GaussianDetector` or a `Recommender` that `save` wrote. No code in it is ever run.

    >>> import fastx8 as fx
    >>> fx.GaussianDetector().fit([[1.0, 2.0], [2.0, 1.0], [3.0, 5.0]]).save("detector.fx8")
    >>> load("detector.fx8")
    GaussianDetector()
    """
    kind, params, state, version = read_model(path)
    name = os.fspath(path)
    if kind not in _KINDS:
        raise ValueError(f"{name} holds a {kind!r}; this release of fastx8 reads {_KINDS}")
    try:
        model = getattr(fastx8, kind)().set_params(**params)
        restore(model, state, version)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a valid {kind}: {error}") from None
    return model
