"""Generated film titles, to go with generated ratings."""

import numpy as np

from fastx8._base.checks import check_integer, check_seed, require_memory

_OPENINGS = ("The", "A Song of the", "Beyond the", "Night of the", "Return to the", "Under the")
_ADJECTIVES = (
    "Amber Broken Crimson Distant Electric Final Glass Hidden Iron Lonely Midnight Northern Paper "
    "Quiet Restless Silver Tangled Velvet Wandering Winter"
)
_NOUNS = (
    "Archive Bridge Carnival Desert Engine Frontier Garden Harbour Island Kingdom Lighthouse "
    "Meadow Observatory Parade River Signal Tower Valley Waltz Zeppelin"
)


def make_titles(n_items: int, random_state: int | None = 0) -> dict[int, str]:
    """Generate a distinct title, with a year, for each of the item ids 0 to `n_items` - 1.

    Parameters
    ----------
    n_items : int
    random_state : int or None
        The seed.

    Returns
    -------
    dict of int to str

    Examples
    --------
    >>> titles = make_titles(300)
    >>> len(set(titles.values()))
    300
    """
    n_items = check_integer("n_items", n_items)
    require_memory(200 * n_items, f"generating {n_items:,} titles")
    rng = np.random.default_rng(check_seed(random_state))
    names = [f"{o} {a} {n}" for o in _OPENINGS for a in _ADJECTIVES.split() for n in _NOUNS.split()]
    rng.shuffle(names)
    titles = {}
    for item, year in enumerate(rng.integers(1950, 2025, n_items)):
        sequel, name = divmod(item, len(names))
        titles[item] = f"{names[name]}{f' {sequel + 1}' if sequel else ''} ({year})"
    return titles
