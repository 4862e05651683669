"""Why rows are unlikely."""

from dataclasses import dataclass

import numpy as np

from fastx8._base.tabular import Tabular

# Features nearer than this many standard deviations are no reason, unless none is farther.
_NOTABLE = 2.0


@dataclass(frozen=True, eq=False)
class Explanation(Tabular):
    """The features most to blame, as arrays of shape (rows, n), worst first.

    `feature` holds names, or column numbers where there are none. `expected` is the mean given the
    row's other features, and `deviation` how far `observed` is from it, in standard deviations.
    Missing values come last, with NaN for `observed` and `deviation`.
    """

    feature: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    deviation: np.ndarray

    def __len__(self) -> int:
        return len(self.feature)

    def reasons(self) -> list[str]:
        """A line for each row, such as "cpu = 97 (expected 41.2)"."""
        arrays = self.feature, self.observed, self.expected, self.deviation
        return [
            "; ".join(
                describe(feature, observed, expected)
                for rank, (feature, observed, expected, deviation) in enumerate(
                    zip(*row, strict=True)
                )
                if abs(deviation) >= (_NOTABLE if rank else 0)
            )
            or "no values"
            for row in zip(*(array.tolist() for array in arrays), strict=True)
        ]

    def to_dict(self) -> dict[str, np.ndarray]:
        """Flat columns: `row` from 0, `rank` from 1, and the four fields."""
        row, rank = np.indices(self.feature.shape).reshape(2, -1)
        return {"row": row, "rank": rank + 1} | {k: v.ravel() for k, v in vars(self).items()}


def describe(feature: str | int, observed: float, expected: float) -> str:
    name = feature if isinstance(feature, str) else f"column {feature}"
    digits = next((n for n in range(4, 17) if f"{observed:.{n}g}" != f"{expected:.{n}g}"), 4)
    return f"{name} = {observed:.{digits}g} (expected {expected:.{digits}g})"
