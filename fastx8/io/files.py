"""Opening a file: its format comes from its first bytes, whatever its name."""

from __future__ import annotations

import codecs
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, Unpack

from fastx8._base.lazy import pa
from fastx8.inputs import Columns, MissingColumnError
from fastx8.io.options import TAKEN_BY, FileOptions, check_options
from fastx8.io.scans import is_ascii

StrPath = str | os.PathLike[str]
AnyColumns = TypeVar("AnyColumns", bound=Columns)

MAX_COLUMNS = 20_000
# Tables pack 3 to 30 times; a small file of labels packs far better.
MAX_PACKING_RATIO = 200
MIN_UNPACKED_LIMIT = 2**28
_BLOCK_BYTES = 2**20
# Arrow keeps the memory that it has used, which only speeds up the next small file.
_KEPT_BYTES = 2**26

_PACKINGS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ": "xz"}
_FORMATS = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\x93NUMPY": "numpy",
    b"MATLAB": "mat",
    b"\xd0\xcf\x11\xe0": "excel",
    b"PK\x03\x04": "zip",
}
_UNSUPPORTED = {
    b"\x89HDF": "an HDF5 file; save it as Parquet, CSV or .npy",
    b"\x89FASTX8": "a saved model, not data; open it with fastx8.load",
}
_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*[\[{\]])')


@dataclass
class File:
    """`content` is unpacked and, if it is text, in UTF-8.

    `parts` are the files on disk that hold it as it is: none for a pipe, many for a folder.
    `variables` keeps the arrays of a .mat or NumPy file once they are read.
    """

    name: str
    options: FileOptions
    format: str = "text"
    content: pa.Buffer = None
    parts: list[Path] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)

    @property
    def holds_arrays(self) -> bool:
        return self.format in ("numpy", "mat")

    def error(self, problem: str, place: str = "") -> ValueError:
        return ValueError(f"{self.name}{place and ', '}{place}: {problem}")

    def lacks(self, problem: str) -> MissingColumnError:
        return MissingColumnError(f"{self.name}: {problem}")

    def check_width(self, n_columns: int) -> None:
        if n_columns > MAX_COLUMNS:
            limit = f"the limit for {self.format} is {MAX_COLUMNS:,}"
            raise self.error(f"it has {n_columns:,} columns; {limit}, so save it as .npy")

    def check_unpacked(self, n_bytes: int) -> None:
        if n_bytes > max(MIN_UNPACKED_LIMIT, MAX_PACKING_RATIO * self.content.size):
            raise self.error(
                f"it unpacks to over {MAX_PACKING_RATIO} times its size; "
                "if that is right, unpack it first"
            )

    def refuse_unused(self, what: str, **arguments: Any) -> None:
        """An argument that would be ignored is an error."""
        for name, value in arguments.items():
            if value is not None and value is not False and value != () and value != []:
                raise self.error(f"{name}= does not apply to {what}")

    def own(self, columns: AnyColumns) -> AnyColumns:
        """Tell columns which file they are from, and how it spells its cells."""
        self.check_width(columns.width)
        columns.source = self.name
        for name in ("decimal", "gaps", "units", "day_first"):
            if name in self.options:
                setattr(columns, name, self.options.get(name))
        return columns

    @contextmanager
    def naming(self) -> Iterator[None]:
        """Put the file's name on the complaints of code that knows only arrays."""
        try:
            yield
        except (TypeError, ValueError) as error:
            raise self.error(str(error)) from None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn what libraries raise on a damaged file into an error that names it."""
        damage = zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, UnicodeError
        try:
            yield
        except (pa.ArrowException, OSError, OverflowError, RuntimeError, *damage) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            reason = str(error).partition("\n")[0]
            if self.format in _PACKINGS.values():
                raise self.error(f"the {self.format} data is damaged ({reason})") from None
            raise self.error(f"it cannot be read as {self.format} data ({reason})") from None


@contextmanager
def open_file(path: StrPath, **options: Unpack[FileOptions]) -> Iterator[File]:
    """A file, a pipe, `-` for standard input, or a folder of Parquet files."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file; got {type(path).__name__}")
    file, where = File(os.fspath(path), check_options(options)), Path(path).expanduser()
    pool = pa.default_memory_pool()
    allocated = pool.total_bytes_allocated()
    with file.reading():
        if file.name == "-":
            if sys.stdin is None:
                raise file.error("standard input is closed")
            file.name = "standard input"
            identify(file, pa.py_buffer(sys.stdin.buffer.read()))
        elif where.is_dir():
            file.format, file.parts = "parquet", _parquet_files(file, where)
        elif where.is_file() and where.stat().st_size > _BLOCK_BYTES:
            file.parts = [where]
            with pa.memory_map(str(where)) as mapped:
                identify(file, mapped.read_buffer())
        else:
            file.parts = [where] if where.is_file() else []
            identify(file, pa.py_buffer(where.read_bytes()))
        check_taken(file)
        yield file
    file.content = None
    if pool.total_bytes_allocated() - allocated > _KEPT_BYTES:
        pool.release_unused()


def check_taken(file: File) -> None:
    unused = file.options.keys() - TAKEN_BY[file.format]
    file.refuse_unused(f"{file.format} files", **dict.fromkeys(sorted(unused), True))


def _parquet_files(file: File, folder: Path) -> list[Path]:
    """In numeric order. Names that start with `.` or `_` are writers' own notes."""

    def is_part(path: Path) -> bool:
        hidden = (name[0] in "._" and "=" not in name for name in path.relative_to(folder).parts)
        if any(hidden) or not path.is_file():
            return False
        with open(path, "rb") as stream:
            start = stream.read(4)
        return start == b"PAR1" or (start != b"" and path.suffix.lower() == ".parquet")

    def order(path: Path) -> list[Any]:
        return [int(x) if n % 2 else x for n, x in enumerate(re.split(r"([0-9]+)", str(path)))]

    found = (
        Path(top, name) for top, _, names in os.walk(folder, followlinks=True) for name in names
    )
    if parts := sorted(filter(is_part, found), key=order):
        return parts
    raise file.error("this is a folder with no .parquet files; name a file")


def _signed(content: pa.Buffer, signatures: dict[bytes, str]) -> str:
    start = content[:8].to_pybytes()
    return next((name for bytes_, name in signatures.items() if start.startswith(bytes_)), "")


def starts_lines(start: bytes) -> bool:
    """Whether a file with these first bytes can be read a line at a time.

    Packed and binary files cannot, nor a JSON list, nor UTF-16, whose line ends take two bytes.
    """
    others = (*_PACKINGS, *_FORMATS, *_UNSUPPORTED, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return not start.startswith(others) and not re.match(rb"\s*\[\s*[\[{]", start)


def open_zip(content: pa.Buffer) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(pa.BufferReader(content))
    # Arrow's reader sets aside all the bytes that it is asked for, even past the end.
    if any(member.compress_size > content.size for member in archive.infolist()):
        raise zipfile.BadZipFile("a member is larger than the archive")
    return archive


def identify(file: File, content: pa.Buffer) -> None:
    """Give the file its content and format."""
    file.content = content
    if packing := _signed(content, _PACKINGS):
        file.format, source = packing, pa.BufferReader(content)
        with lzma.open(source) if packing == "xz" else pa.input_stream(source, packing) as stream:
            _unpack(file, stream)
    elif _signed(content, _FORMATS) == "zip":
        file.format, archive = "zip", open_zip(content)
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) == 1 and not names[0].endswith(".npy"):
            _unpack(file, archive.open(names[0]))
    if not file.content.size:
        raise file.error("the file is empty")
    if what := _signed(file.content, _UNSUPPORTED):
        raise file.error(f"this is {what}")
    file.format = _signed(file.content, _FORMATS)
    if file.format == "zip":
        names = zipfile.ZipFile(pa.BufferReader(file.content)).namelist()
        is_workbook = "[Content_Types].xml" in names or "content.xml" in names
        file.format = "excel" if is_workbook else "numpy"
    elif not file.format and file.name.lower().endswith(".mat"):  # version 4 has no signature
        file.format = "mat"
    elif not file.format:
        file.content = in_utf_8(file, file.content)
        file.format = "json" if _JSON.match(file.content) else "text"


def _unpack(file: File, stream: Any) -> None:
    unpacked = bytearray()
    while block := stream.read(_BLOCK_BYTES):
        unpacked += block
        file.check_unpacked(len(unpacked))
    file.content, file.parts = pa.py_buffer(unpacked), []


def in_utf_8(file: File, content: pa.Buffer) -> pa.Buffer:
    """Text in any encoding as UTF-8, with no byte-order mark."""
    if encoding := file.options.get("encoding"):
        try:
            text = codecs.decode(content.to_pybytes(), encoding)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise file.error(f"this is not {encoding!r} text", f"line {line}") from None
    elif is_ascii(content):  # nothing to decode
        return content
    else:
        from bs4 import UnicodeDammit

        decoded = UnicodeDammit(content.to_pybytes(), user_encodings=["utf-8", "windows-1252"])
        if decoded.unicode_markup is None or decoded.contains_replacement_characters:
            raise file.error("this is not UTF-8 text; save it as UTF-8, or pass encoding=NAME")
        text = decoded.unicode_markup
    return pa.py_buffer(text.removeprefix("\ufeff").encode())
