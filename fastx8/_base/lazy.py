"""Libraries that load on first use, so that a program that passes only arrays never loads them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(import_module(self.__name), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import narwhals as nw
    import pyarrow as pa
    import pyarrow.compute as pc
else:
    nw, pa, pc = map(_LazyModule, ("narwhals", "pyarrow", "pyarrow.compute"))

__all__ = ["nw", "pa", "pc"]
