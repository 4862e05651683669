"""The saved-model format, which docs/files.md specifies: a JSON header, then raw arrays."""

import json
import math
import os
import struct
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np

from fastx8._base.atomic import replacing

VERSION = 2
_MAGIC = b"\x89FASTX8\n"
_PREAMBLE = struct.Struct("<8sIIQ")  # magic, version, the header's CRC-32, the header's size
_DTYPES = ("|b1", "|i1", "|u1", *(f"<{k}{n}" for k in "iu" for n in (2, 4, 8)), "<f4", "<f8")
_CHUNK_BYTES = 2**20
_MAX_HEADER_BYTES = 2**26
_MAX_DIMENSIONS = 8


def write_model(
    path: str | os.PathLike[str], kind: str, params: dict[str, Any], state: dict[str, Any]
) -> None:
    """`state` holds arrays of numbers, flat object arrays of str, and values that JSON can hold."""
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    entries, blocks = [], []
    for name, array in arrays.items():
        dtype, block = _encode(array)
        blocks.append(block.data)
        entries.append({"name": name, "dtype": dtype, "shape": array.shape, "size": block.size})
    values = {name: value for name, value in state.items() if name not in arrays}

    def front(checksums: list[int], size: int = 0) -> bytes:
        """All that comes before the arrays, with spaces after the JSON up to `size` bytes."""
        listed = [entry | {"crc32": crc} for entry, crc in zip(entries, checksums, strict=True)]
        content = {"kind": kind, "params": params, "values": values, "arrays": listed}
        header = json.dumps(content, default=_as_json).encode().ljust(size - _PREAMBLE.size)
        if len(header) > _MAX_HEADER_BYTES:
            raise ValueError(f"the model's settings and names exceed {_MAX_HEADER_BYTES:,} bytes")
        return _PREAMBLE.pack(_MAGIC, VERSION, zlib.crc32(header), len(header)) + header

    with replacing(path) as draft, open(draft, "wb") as file:
        if sum(map(len, blocks)) > _CHUNK_BYTES and file.seekable():
            # The header comes last, in room for the longest checksums, so that none is waited for.
            room = file.seek(len(front([2**32 - 1] * len(blocks))))
            checksums = _transfer(blocks, file.write)
            file.seek(0)
            file.write(front(checksums, room))
        else:
            file.writelines([front(list(map(zlib.crc32, blocks))), *blocks])


def _transfer(blocks: list[memoryview], move: Callable[[memoryview], Any]) -> list[int]:
    """Write or read each block, while another thread follows behind and takes its CRC-32."""
    checksums = [0] * len(blocks)

    def add(number: int, chunk: memoryview) -> None:
        checksums[number] = zlib.crc32(chunk, checksums[number])

    is_large = sum(map(len, blocks)) > _CHUNK_BYTES
    with ThreadPoolExecutor(1) as follower:
        for number, block in enumerate(blocks):
            for start in range(0, len(block), _CHUNK_BYTES):
                move(chunk := block[start : start + _CHUNK_BYTES])
                if is_large:
                    follower.submit(add, number, chunk)
                else:
                    add(number, chunk)
    return checksums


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


def read_model(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any], dict[str, Any], int]:
    """The kind, settings and state in a file. Anything amiss is a ValueError that names it."""
    with open(os.path.expanduser(path), "rb") as file:
        try:
            header = _read_header(file)
            blocks = [np.empty(entry["size"], np.uint8) for entry in header["arrays"]]
            checksums = _transfer([block.data for block in blocks], file.readinto)
            arrays = {
                entry["name"]: _decode(entry, block, checksum)
                for entry, block, checksum in zip(header["arrays"], blocks, checksums, strict=True)
            }
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)} {error}") from None
    return header["kind"], header["params"], header["values"] | arrays, header["version"]


def _read_header(file: BinaryIO) -> dict[str, Any]:
    """The header, once every size in it agrees with the size of the file."""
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
    claimed = size + sum(entry["size"] for entry in header["arrays"])
    if claimed != left:
        fault = "truncated" if claimed > left else "damaged"
        raise ValueError(f"is {fault}: its header claims {claimed:,} bytes, and {left:,} follow")
    return header | {"version": version}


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


def _decode(entry: dict[str, Any], block: np.ndarray, checksum: int) -> np.ndarray:
    if checksum != entry["crc32"]:
        raise ValueError(f"is damaged: {entry['name']!r} fails its checksum")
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
