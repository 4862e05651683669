"""Why rows are unlikely."""

from dataclasses import dataclass

import numpy as np

from fastx8._base.tabular import Tabular

# Features nearer than this many standard deviations are no reason, unless none is farther.
_NOTABLE = 2.0


@dataclass(frozen=True, eq=False)
class Explanation(Tabular):
    """The features most to blame, as arrays of shape (n_rows, n), worst first.

    Attributes
    ----------
    feature : ndarray
        Names, or column numbers where there are none.
    observed : ndarray
        The row's value. Missing values come last, as NaN.
    expected : ndarray
        The usual value given the row's other features, in the column's own unit.
    deviation : ndarray
        How far `observed` is from that, in the standard deviations of a normal column.
    category : ndarray or None
        None unless categories are scored. For a column of categories it holds the row's value, and
        `observed` and `expected` are the shares of training rows with that value and with the most
        common one. For a metric it holds "".
    """

    feature: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    deviation: np.ndarray
    category: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.feature)

    def reasons(self) -> list[str]:
        """Put each row's notable features into words.

        Returns
        -------
        list of str
            A line for each row, such as "cpu = 97 (expected 41.2)".
        """
        is_reason = abs(self.deviation) >= _NOTABLE
        is_reason[:, 0] = ~np.isnan(self.deviation[:, 0])
        fields = self.feature, self.observed, self.expected, self.category
        cells = [array[is_reason].tolist() for array in fields if array is not None]
        texts, ends = list(map(describe, *cells)), is_reason.sum(axis=1).cumsum().tolist()
        spans = zip([0, *ends], ends, strict=False)
        return ["; ".join(texts[start:end]) or "no values" for start, end in spans]

    def to_dict(self) -> dict[str, np.ndarray]:
        """Give flat columns: `row` from 0, `rank` from 1, and the fields.

        Returns
        -------
        dict of str to ndarray
        """
        row, rank = np.indices(self.feature.shape).reshape(2, -1)
        fields = {name: array.ravel() for name, array in vars(self).items() if array is not None}
        return {"row": row, "rank": rank + 1} | fields


def describe(feature: str | int, observed: float, expected: float, category: str = "") -> str:
    """Put one cell of an `Explanation` into words, with enough digits to tell the values apart.

    Parameters
    ----------
    feature, observed, expected, category
        The cell's fields.

    Examples
    --------
    >>> describe("cpu", 97, 41.23456), describe("region", 0, 0.6, "mars")
    ('cpu = 97 (expected 41.23)', "region = 'mars' (never seen)")
    """
    name = feature if isinstance(feature, str) else f"column {feature}"
    if category:
        rarity = f"in {100 * observed:.2g}% of rows" if observed else "never seen"
        return f"{name} = {category!r} ({rarity})"
    digits = next((n for n in range(4, 17) if f"{observed:.{n}g}" != f"{expected:.{n}g}"), 4)
    return f"{name} = {observed:.{digits}g} (expected {expected:.{digits}g})"
