"""Users' text, made safe to show."""

import re

# Control characters, marks that reverse the reading order, and code points that XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that nothing obeys them."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))
