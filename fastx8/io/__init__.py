"""Files in and out."""

from fastx8.io.items import read_items
from fastx8.io.models import load
from fastx8.io.ratings import read_ratings
from fastx8.io.table import Table, read_table

__all__ = ["Table", "load", "read_items", "read_ratings", "read_table"]
