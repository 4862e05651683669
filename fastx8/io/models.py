"""Saved models back into estimators."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar, overload

from fastx8._base.checks import check_flag
from fastx8._base.estimator import Estimator, restore
from fastx8._base.model_file import read_model

if TYPE_CHECKING:
    from fastx8.anomaly import GaussianDetector
    from fastx8.monitor import Monitor
    from fastx8.recommend import Recommender

AnyModel = TypeVar("AnyModel", bound=Estimator)

# Only the package of the model that a file holds is imported.
_PACKAGES = {"GaussianDetector": "anomaly", "Monitor": "monitor", "Recommender": "recommend"}


@overload
def load(
    path: str | os.PathLike[str], kind: None = None, *, mmap: bool = False
) -> "GaussianDetector | Monitor | Recommender": ...
@overload
def load(path: str | os.PathLike[str], kind: type[AnyModel], *, mmap: bool = False) -> AnyModel: ...
def load(
    path: str | os.PathLike[str], kind: type[Estimator] | None = None, *, mmap: bool = False
) -> Estimator:
    """Read a model that `save` wrote, in this release or an earlier one. No code in it is run.

    Parameters
    ----------
    path : str or path
        A file or a pipe. `"-"` is standard input.
    kind : class, optional
        The class of model that the file must hold, which also tells a type checker.
    mmap : bool
        Leave the arrays in the file, so that all processes that load it share one copy. The file
        may then be replaced by `save` or a rename, but must not be written over in place.

    Returns
    -------
    model
        It answers bit for bit as the saved one did.

    Examples
    --------
    >>> import fastx8 as fx
    >>> fx.Recommender().fit(fx.read_ratings("data/ratings.csv")).save("movies.fx8")
    >>> load("movies.fx8", fx.Recommender)
    Recommender()
    """
    if kind is not None and not (isinstance(kind, type) and issubclass(kind, Estimator)):
        raise TypeError(f"kind must be a class such as fastx8.Recommender; got {kind!r}")
    saved, name = read_model(path, check_flag("mmap", mmap)), os.fspath(path)
    if saved.kind not in _PACKAGES:
        known = ", ".join(_PACKAGES)
        raise ValueError(f"{name} holds a {saved.kind!r}; this release of fastx8 reads {known}")
    model = getattr(import_module(f"fastx8.{_PACKAGES[saved.kind]}"), saved.kind)()
    if kind is not None and not isinstance(model, kind):
        raise ValueError(f"{name} holds a {saved.kind}, not a {kind.__name__}")
    try:
        restore(model.set_params(**saved.params), saved.state, saved.version)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a valid {saved.kind}: {error}") from None
    return model
