"""Item links: people who picked this also picked that.

Each item is a non-negative ridge regression on its nearest items. That is EASE (Steck 2019,
"Embarrassingly Shallow Autoencoders for Sparse Data") solved locally, so that time and memory grow
with the catalogue and not with its square.
"""

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows, transpose
from fastx8._kernels.signals.pairs import pair_sums, strongest
from fastx8._kernels.signals.products import gram_times
from fastx8._kernels.signals.ridge import local_ridge
from fastx8.recommend.signals.base import ItemLinks, Signals
from fastx8.recommend.signals.history import Profiles, UserBlocks
from fastx8.recommend.signals.pair_sums import PairSums, from_scipy, to_scipy
from fastx8.recommend.signals.totals import Totals

PRIORS = {"links": 1.2, "links_often": 0.0, "links_recent": 0.3, "links_last": 0.2}

# Tuned on Gowalla, Beauty, Online Retail and two MovieLens sets together.
_NEIGHBOURS = 128
_SWEEPS = 6
_PENALTY, _PENALTY_PER_USER = 80.0, 1.5
# Two neighbours of one item share this many times more users than two items at random.
_AFFINITY = 1.5
# Links are scaled by this power of the source's count over the target's, towards rarer items.
_TILT = 0.08
# A popular item is a neighbour of most others, and following all its links would slow every list.
# So an item keeps as many as give a mean history this many, within these bounds.
_LINKS_PER_HISTORY, _LEAST_LINKS, _MOST_LINKS = 8000, 64, 384
# Even a disliked item says a little about what its user picks.
_LEAST_GRADE = np.float32(0.05)


def _user_sums(block: Profiles) -> float:
    return np.sqrt(block.rows.counts()).sum()


def _weighted(block: Profiles, mean_weight: float) -> SparseRows:
    """Rows whose products weigh each user by their count to the power -1/2, and 1 on average."""
    sizes = block.rows.counts()
    roots = (np.maximum(sizes, 1) ** -0.25 / np.sqrt(mean_weight)).astype(np.float32)
    return block.rows.with_values(np.maximum(block.rows.values, _LEAST_GRADE) * roots.repeat(sizes))


def _margins(block: Profiles, mean_weight: float, n_items: int) -> np.ndarray:
    """Each item's product with itself, and the sum of its products with all items."""
    rows = _weighted(block, mean_weight)
    squares = np.bincount(rows.partners, rows.values**2, n_items)
    return np.stack([squares, gram_times(rows, np.ones((n_items, 1), np.float32))[:, 0]])


def _products(
    block: Profiles, mean_weight: float, counts: np.ndarray, worth: np.ndarray
) -> PairSums:
    return PairSums.of(_weighted(block, mean_weight), counts, worth, _NEIGHBOURS)


def _penalised(squares: np.ndarray) -> np.ndarray:
    return squares * (1 + _PENALTY_PER_USER) + _PENALTY


def _guess(gram: SparseRows, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Share what is missing from each row's sum among the missing items, by their own sums.

    Taking the missing products for zero would hide how alike popular neighbours are.
    """
    owners = gram.owners()
    missing = sums - np.bincount(owners, gram.values, sums.size)
    takers = sums.sum() - sums - np.bincount(owners, sums[gram.partners], sums.size)
    return _AFFINITY * missing.clip(0) / takers.clip(1), sums


def _signals(links: SparseRows, totals: Totals) -> Signals:
    keep = _LINKS_PER_HISTORY * totals.n_users // int(totals.counts.sum())
    keep = min(max(keep, _LEAST_LINKS), _MOST_LINKS)
    return {"links": ItemLinks(strongest(links, np.ones(totals.counts.size), keep))}


def fit(blocks: UserBlocks, totals: Totals, known: Signals) -> Signals:
    counts = totals.counts
    mean_weight = blocks.sum(_user_sums) / counts.sum()
    squares, sums = blocks.sum(_margins, mean_weight, counts.size)
    diagonal = _penalised(squares)
    # Nearest are the items that would, each alone, explain the most.
    gram = blocks.sum(_products, mean_weight, counts, diagonal**-0.5).strongest(_NEIGHBOURS)
    weights = local_ridge(gram, diagonal, _guess(gram, sums - squares), _SWEEPS)
    popularity = ((counts + 1.0) ** _TILT).astype(np.float32)
    weights *= popularity[gram.partners] / popularity.repeat(gram.counts())
    by_source = transpose(gram.with_values(weights).where(weights > 0), counts.size)
    return _signals(by_source, totals)


def refresh(signals: Signals, profiles: Profiles, totals: Totals, new_items: np.ndarray) -> Signals:
    """Link new items, both ways, by regressions on one item at a time."""
    old, counts = signals.get("links"), totals.counts
    if not new_items.size or not isinstance(old, ItemLinks):
        return {}
    is_new = np.zeros(counts.size, bool)
    is_new[new_items] = True
    rows, diagonal = _weighted(profiles, _user_sums(profiles) / counts.sum()), _penalised(counts)
    users = np.unique(rows.offsets.searchsorted(np.flatnonzero(is_new[rows.partners]), "right") - 1)
    gram = pair_sums(rows.take(users), diagonal**-0.5, _NEIGHBOURS)
    products = to_scipy(gram.where(is_new.repeat(gram.counts())), counts.size)
    added = products.maximum(products.T).multiply(1 / diagonal[:, None])
    kept = old.links.where(~(is_new[old.links.partners] | is_new.repeat(old.links.counts())))
    return _signals(from_scipy((to_scipy(kept, counts.size) + added).tocsr()), totals)
