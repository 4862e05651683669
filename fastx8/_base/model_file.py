"""The saved-model format, which docs/files.md specifies: a JSON header, then raw arrays."""

import json
import math
import mmap
import os
import shutil
import stat
import struct
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from os.path import expanduser
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fastx8._base.atomic import replacing

VERSION = 2
_MAGIC = b"\x89FASTX8\n"
_PREAMBLE = struct.Struct("<8sIIQ")  # magic, version, the header's CRC-32, the header's size
_DTYPES = ("|b1", "|i1", "|u1", *(f"<{k}{n}" for k in "iu" for n in (2, 4, 8)), "<f4", "<f8")
_MAX_HEADER_BYTES = 2**26
_MAX_DIMENSIONS = 8

# Arrays of numbers, flat object arrays of str, and values that JSON can hold.
State = dict[str, Any]


class SavedModel(NamedTuple):
    kind: str
    params: dict[str, Any]
    state: State
    version: int


def _padding(size: int, version: int = VERSION) -> int:
    """From version 2 on each array starts on a cache line, so that kernels can read it in place."""
    return -size % 64 if version > 1 else 0


def write_model(
    path: str | os.PathLike[str], kind: str, params: dict[str, Any], state: State
) -> None:
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    values = {name: value for name, value in state.items() if name not in arrays}
    entries, blocks = [], []
    for name, array in arrays.items():
        dtype, block = _encode(array)
        zeros = bytes(_padding(block.size))
        crc = zlib.crc32(zeros, zlib.crc32(block.data))
        entries.append(
            {"name": name, "dtype": dtype, "shape": array.shape, "size": block.size, "crc32": crc}
        )
        blocks += [block.data, memoryview(zeros)]
    content = {"kind": kind, "params": params, "values": values, "arrays": entries}
    header = json.dumps(content, default=_as_json).encode()
    header += b" " * _padding(_PREAMBLE.size + len(header))
    if len(header) > _MAX_HEADER_BYTES:
        raise ValueError(f"the model's settings and names exceed {_MAX_HEADER_BYTES:,} bytes")
    with replacing(path) as file:
        file.write(_PREAMBLE.pack(_MAGIC, VERSION, zlib.crc32(header), len(header)) + header)
        file.writelines(blocks)


def _as_json(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a setting must be a number, a string or None to be saved; got {value!r}")


def _encode(array: np.ndarray) -> tuple[str, np.ndarray]:
    if array.dtype == object:
        texts = array.tolist()
        ends = np.cumsum(np.fromiter(map(len, texts), "<i8", len(texts)), dtype="<i8")
        joined = "".join(texts).encode("utf-8", "surrogatepass")
        return "str", np.frombuffer(ends.tobytes() + joined, np.uint8)
    stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    if stored.dtype.str not in _DTYPES:
        raise TypeError(f"an array of {array.dtype} cannot be saved")
    return stored.dtype.str, stored.reshape(-1).view(np.uint8)


def read_model(path: str | os.PathLike[str], mapped: bool = False) -> SavedModel:
    """What a file holds. Anything amiss is a ValueError that names the file.

    With `mapped`, arrays of numbers are read-only views of the file, which processes share.
    """
    with _open_seekable(path) as file:
        try:
            header, version = _read_header(file)
            # The arrays of version 1 are not aligned, so they are always copied.
            take_blocks = _map_blocks if mapped and version > 1 else _read_blocks
            sizes = [entry["size"] + _padding(entry["size"], version) for entry in header["arrays"]]
            arrays = {
                entry["name"]: _decode(entry, block)
                for entry, block in zip(header["arrays"], take_blocks(file, sizes), strict=True)
            }
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)} {error}") from None
    return SavedModel(header["kind"], header["params"], header["values"] | arrays, version)


@contextmanager
def _open_seekable(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """The file, or a copy of a pipe's content, whose size must be known before it is trusted."""
    with ExitStack() as stack:
        is_stdin = os.fspath(path) == "-"
        file = sys.stdin.buffer if is_stdin else stack.enter_context(open(expanduser(path), "rb"))
        if is_stdin or not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            copy = stack.enter_context(tempfile.TemporaryFile())
            copy.write(start := file.read(len(_MAGIC)))
            if start == _MAGIC:  # anything else might never end
                shutil.copyfileobj(file, copy)
            copy.seek(0)
            file = copy
        yield file


def _read_blocks(file: BinaryIO, sizes: list[int]) -> Iterator[np.ndarray]:
    for size in sizes:
        yield np.fromfile(file, np.uint8, size)


def _map_blocks(file: BinaryIO, sizes: list[int]) -> Iterator[np.ndarray]:
    start = file.tell()
    content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    for size in sizes:
        yield content[start : start + size]
        start += size


def _read_header(file: BinaryIO) -> tuple[dict[str, Any], int]:
    """The header and the format's version, once every size agrees with the size of the file."""
    preamble = file.read(_PREAMBLE.size)
    if not preamble.startswith(_MAGIC):
        raise ValueError("is not a fastx8 model")
    left = os.fstat(file.fileno()).st_size - _PREAMBLE.size
    if left < 0:
        raise ValueError("is truncated: it ends before its header")
    _, version, checksum, size = _PREAMBLE.unpack(preamble)
    if version > VERSION:
        raise ValueError(f"has format version {version}, newer than {VERSION}; upgrade fastx8")
    if size > left:
        raise ValueError(f"is truncated: its header claims {size:,} bytes, and {left:,} follow")
    text = file.read(min(size, _MAX_HEADER_BYTES))
    if zlib.crc32(text) != checksum or version == 0:
        raise ValueError("is damaged: its header fails its checksum")
    try:
        header = json.loads(text)
    except (ValueError, RecursionError):
        header = None
    if not (
        _has(header, kind=str, params=dict, values=dict, arrays=list)
        and all(map(_is_entry, header["arrays"]))
    ):
        raise ValueError("is damaged: its header is malformed")
    sizes = [entry["size"] for entry in header["arrays"]]
    claimed = size + sum(n_bytes + _padding(n_bytes, version) for n_bytes in sizes)
    if claimed != left:
        fault = "truncated" if claimed > left else "damaged"
        raise ValueError(f"is {fault}: its header claims {claimed:,} bytes, and {left:,} follow")
    return header, version


def _has(value: Any, **types: type) -> bool:
    return type(value) is dict and all(type(value.get(key)) is t for key, t in types.items())


def _is_entry(entry: Any) -> bool:
    if not _has(entry, name=str, dtype=str, shape=list, size=int, crc32=int):
        return False
    shape, dtype = entry["shape"], entry["dtype"]
    if len(shape) > _MAX_DIMENSIONS or not all(type(n) is int and n >= 0 for n in shape):
        return False
    if math.prod(filter(None, shape)) >= 2**59:
        return False
    if dtype == "str":
        return len(shape) == 1 and 8 * shape[0] <= entry["size"]
    return dtype in _DTYPES and math.prod(shape) * np.dtype(dtype).itemsize == entry["size"]


def _decode(entry: dict[str, Any], padded: np.ndarray) -> np.ndarray:
    if zlib.crc32(padded.data) != entry["crc32"]:
        raise ValueError(f"is damaged: {entry['name']!r} fails its checksum")
    block = padded[: entry["size"]]
    if entry["dtype"] == "|b1":
        return (block != 0).reshape(entry["shape"])
    if entry["dtype"] != "str":
        return block.view(entry["dtype"]).reshape(entry["shape"])
    (n_texts,) = entry["shape"]
    bounds = np.append(0, block[: 8 * n_texts].view("<i8"))
    try:
        joined = str(block[8 * n_texts :].data, "utf-8", "surrogatepass")
    except UnicodeDecodeError:
        joined = None
    if joined is None or bounds[-1] != len(joined) or (bounds[1:] < bounds[:-1]).any():
        raise ValueError(f"is damaged: the strings of {entry['name']!r} are malformed")
    return np.fromiter((joined[a:b] for a, b in pairwise(bounds.tolist())), object, n_texts)
