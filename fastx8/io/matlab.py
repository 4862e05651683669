"""A check on a version-5 .mat file's structure: SciPy trusts it, and crashes if it is damaged."""

import struct
import zlib
from collections.abc import Iterator

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CONTAINERS, _SPARSE, _COMPLEX = {1, 2, 3, 16, 17}, 5, 0x800
_MAX_DEPTH = 32


def check_structure(content: bytes) -> None:
    if 0 in content[:4] or content[124:126] in (b"\0\2", b"\2\0"):  # version 4, or 7.3
        return
    order = "<" if content[126:128] == b"IM" else ">"
    for kind, body in _elements(memoryview(content)[_HEADER_BYTES:], order):
        if kind == _COMPRESSED:
            _, body = next(_elements(memoryview(zlib.decompress(body)), order))
        _check_matrix(body, order, 0)


def _elements(view: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    while view:
        kind, size = struct.unpack_from(f"{order}II", view)
        start = 8
        if kind >> 16:  # the short form: the size is in the first word, the data in the second
            kind, size, start = kind & 0xFFFF, kind >> 16, 4
        end = start + size
        if end > len(view) or (start == 4 and size > 4):
            raise ValueError("it is truncated or damaged")
        yield kind, view[start:end]
        view = view[end if kind == _COMPRESSED else -(-end // 8) * 8 :]


def _check_matrix(body: memoryview, order: str, depth: int) -> None:
    """A matrix is its flags, shape and name, and then as many parts as its flags announce."""
    parts = list(_elements(body, order))
    if not parts and depth:
        return
    (flags,) = struct.unpack_from(f"{order}I", parts[0][1])
    kinds = {kind for kind, _ in parts}
    if flags & 0xFF in _CONTAINERS:
        is_sound = kinds <= {*_PLAIN_TYPES, _MATRIX} and depth < _MAX_DEPTH
    else:
        n_parts = (6 if flags & 0xFF == _SPARSE else 4) + bool(flags & _COMPLEX)
        is_sound = kinds <= _PLAIN_TYPES and len(parts) == n_parts and len(parts[1][1]) >= 8
    if not is_sound or len(parts[0][1]) != 8:
        raise ValueError("a variable in it is damaged")
    for kind, inner in parts:
        if kind == _MATRIX:
            _check_matrix(inner, order, depth + 1)
