"""Quick looks at all the bytes of a text, mostly for spellings that Arrow would misread."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fastx8._base.lazy import pa, pc
from fastx8._base.pool import in_threads

_SCAN_BYTES = 2**19


def has_byte(content: pa.Buffer, character: str) -> bool:
    return _any_block(content, lambda block: ord(character) in block)


def is_ascii(content: pa.Buffer) -> bool:
    return not _any_block(content, lambda block: block.max() > 127)


def has_plain_integers(content: pa.Buffer, separator: str) -> bool:
    """Whether no cell is spelled like 007, -0, +7 or 0x7, which Arrow reads as integers."""
    first, last = content[:2].to_pybytes(), content[max(content.size - 2, 0) :].to_pybytes()
    if separator in "./0123456789" or re.match(rb"0[0-9xX]", first) or last == b"-0":
        return False
    return not _any_block(content, _has_odd_integer)


def is_well_quoted(content: pa.Buffer, separator: str) -> bool:
    """Arrow would drop the quotes of `"Up" again`, and lose the rows after an unclosed one."""
    end = rf"\x{ord(separator):02x}\r\n"
    padding = "" if separator == " " else " *"
    cell = f'(?:"(?:[^"]|"")*"|{padding}(?:[^" {end}][^{end}]*)?)'
    bounds = pa.py_buffer(np.array([0, content.size], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, content])
    return pc.match_substring_regex(whole, f"^{cell}(?:[{end}]{cell})*$")[0].as_py()


def _any_block(content: pa.Buffer, test: Callable[[np.ndarray], Any]) -> bool:
    """Whether `test` holds for some stretch of the bytes. Each overlaps the next by two."""
    text = np.frombuffer(content, np.uint8)
    blocks = [text[start : start + _SCAN_BYTES + 2] for start in range(0, text.size, _SCAN_BYTES)]
    return any(in_threads(test, blocks, text.size // 16))


def _has_odd_integer(block: np.ndarray) -> bool:
    # Bytes wrap around, so `byte - low <= high - low` tests a range in one comparison.
    may_start = block[:-2] - ord(".") > ord("9") - ord(".")  # not after a digit, "." or "/"
    zeros = np.flatnonzero((block[1:-1] == ord("0")) & may_start)
    if zeros.size:
        before, after = block[zeros], block[zeros + 2]
        is_padded = after - ord("0") < 10
        is_hexadecimal = (after == ord("x")) | (after == ord("X"))
        is_minus_zero = (before == ord("-")) & (after != ord("."))
        if (is_padded | is_hexadecimal | is_minus_zero).any():
            return True
    return ord("+") in block
