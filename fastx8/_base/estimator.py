"""scikit-learn's estimator protocol and saving, without importing scikit-learn."""

import inspect
import os
import sys
import threading
from functools import cache
from typing import Any, Self
from weakref import WeakKeyDictionary

from fastx8._base.model_file import State as State
from fastx8._base.model_file import write_model

# The locks live outside the models, so that a model can still be pickled and copied.
_locks: "WeakKeyDictionary[Estimator, threading.RLock]" = WeakKeyDictionary()

if hasattr(os, "register_at_fork"):
    # A forked child has none of the threads that held these locks, so it starts with new ones.
    os.register_at_fork(after_in_child=_locks.clear)


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


class Estimator:
    """Settings are the arguments of `__init__`, stored as given and checked by `fit`."""

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the model's settings.

        Parameters
        ----------
        deep : bool
            For scikit-learn. No setting is itself a model, so it changes nothing.

        Returns
        -------
        dict
            The constructor's arguments, by name.
        """
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change settings for the next `fit`.

        Parameters
        ----------
        **params
            Arguments of the constructor.

        Returns
        -------
        self
        """
        known = self._defaults()
        if unknown := [name for name in params if name not in known]:
            raise ValueError(
                f"{type(self).__name__} has no setting {unknown[0]!r}; it has {', '.join(known)}"
            )
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        changed = (
            f"{name}={getattr(self, name)!r}"
            for name, default in self._defaults().items()
            if repr(getattr(self, name)) != repr(default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    @property
    def _lock(self) -> threading.RLock:
        """Held by every call that changes the model. Calls that only read it take no lock."""
        return _locks.setdefault(self, threading.RLock())

    def _not_fitted(self) -> Exception:
        # A program that catches scikit-learn's own error has already imported it.
        error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
        return error(f"this {type(self).__name__} is not fitted yet; call fit first")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `fastx8.load` reads.

        Parameters
        ----------
        path : str or path
            An existing file is replaced only once the new one is whole, and keeps its owner and
            permissions. `"-"` is standard output.
        """
        write_model(path, type(self).__name__, self.get_params(), self._to_state())

    def _to_state(self) -> State:
        """Everything that fitting has learned."""
        raise NotImplementedError

    def _restore(self, state: State, version: int) -> None:
        """Undo `_to_state`, as it was in this version of the file format.

        A file can hold anything, so check all that the kernels rely on.
        """
        raise NotImplementedError


def restore(model: Estimator, state: State, version: int) -> None:
    """Give a new model the fitted state that was read from a file."""
    model._restore(state, version)
