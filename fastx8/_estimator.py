"""scikit-learn's estimator protocol and saving, without importing scikit-learn."""

import inspect
import os
import sys
from functools import cache
from typing import Any, Self

# Arrays of numbers, object arrays of str, and values that JSON can hold.
State = dict[str, Any]


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


class Estimator:
    """Settings are the arguments of `__init__`, stored as given and checked by `fit`."""

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The model's settings, by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change settings for the next `fit`."""
        known = self._defaults()
        for name in params.keys() - known:
            raise ValueError(
                f"{type(self).__name__} has no setting {name!r}; it has {', '.join(known)}"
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

    def _not_fitted(self) -> Exception:
        # A program that catches scikit-learn's own error has already imported it.
        error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
        return error(f"this {type(self).__name__} is not fitted yet; call fit first")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, atomically. `fastx8.load` reads it."""
        from fastx8._model_file import write_model

        write_model(path, type(self).__name__, self.get_params(), self._to_state())

    def _to_state(self) -> State:
        """Everything that fitting has learned."""
        raise NotImplementedError

    def _restore(self, state: State) -> None:
        """Undo `_to_state`. A file can hold anything, so check all that kernels rely on."""
        raise NotImplementedError
