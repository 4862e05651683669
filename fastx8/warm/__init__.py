"""Compiling ahead of the first call."""

from fastx8.warm.workers import warm_up

__all__ = ["warm_up"]
