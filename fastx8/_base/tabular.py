"""Results that convert to a pandas, Polars or Arrow table."""

from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    import narwhals
    import pandas
    import polars
    import pyarrow


class Tabular:
    """A result made of flat columns of one length."""

    __slots__ = ()

    def to_dict(self) -> dict[str, np.ndarray]:
        """Give the columns as NumPy arrays.

        Returns
        -------
        dict of str to ndarray
        """
        raise NotImplementedError

    def to_pandas(self) -> "pandas.DataFrame":
        """Give the columns as a pandas frame.

        Returns
        -------
        pandas.DataFrame
        """
        return self._to_frame("pandas").to_native()

    def to_polars(self) -> "polars.DataFrame":
        """Give the columns as a Polars frame.

        Returns
        -------
        polars.DataFrame
        """
        return self._to_frame("polars").to_native()

    def to_arrow(self) -> "pyarrow.Table":
        """Give the columns as an Arrow table.

        Returns
        -------
        pyarrow.Table
        """
        return self._to_frame("pyarrow").to_native()

    def _to_frame(self, backend: Literal["pandas", "polars", "pyarrow"]) -> "narwhals.DataFrame":
        import narwhals

        # An empty column of objects would lose its type.
        columns = {
            name: column.astype(str) if column.dtype == object and not column.size else column
            for name, column in self.to_dict().items()
        }
        return narwhals.from_dict(columns, backend=backend)
