"""The signals that a ranking adds up. Each file learns one family of them.

To add a family, write a module that follows `Family`, and list it in `FAMILIES`.
"""

from fastx8.recommend.signals import follows, links, low_rank, popular, repeats
from fastx8.recommend.signals.base import Family

FAMILIES: tuple[Family, ...] = (links, low_rank, follows, popular, repeats)
