"""Opening a file: its format comes from its first bytes, whatever its name."""

import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

StrPath = str | os.PathLike[str]

MAX_COLUMNS = 20_000
# Tables pack 3 to 30 times; a small file of labels packs far better.
MAX_GZIP_RATIO = 200
MIN_GZIP_LIMIT = 2**28

_SIGNATURES = {b"PAR1": "parquet", b"\x93NUMPY": "numpy", b"PK\x03\x04": "numpy", b"MATLAB": "mat"}
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"BZh91AY": "packed with bzip2; unpack it, or use gzip",
    b"\xfd7zXZ": "packed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "packed with zstd; unpack it, or use gzip",
    b"\x89HDF": "an HDF5 file; save it as Parquet, CSV or .npy",
    b"ARROW1": "an Arrow file; save it as Parquet",
    b"\x89FASTX8": "a saved model, not data; open it with fastx8.load",
}


class MissingColumnError(ValueError):
    """The caller named a column or a variable that the file does not have."""


@dataclass
class File:
    """`name` is what the caller said; `parts` are plain files on disk that hold the content."""

    name: str
    format: str
    parts: list[Path]
    cleanup: ExitStack

    @cached_property
    def scratch(self) -> Path:
        """A folder for copies, which most files never need."""
        folder = tempfile.TemporaryDirectory(prefix="fastx8-", ignore_cleanup_errors=True)
        return Path(self.cleanup.enter_context(folder))

    @property
    def path(self) -> Path:
        return self.parts[0]

    @property
    def holds_arrays(self) -> bool:
        return self.format in ("numpy", "mat")

    def error(self, problem: str, place: str = "") -> ValueError:
        return ValueError(f"{self.name}{place and ', '}{place}: {problem}")

    def check_width(self, n_columns: int) -> None:
        if n_columns > MAX_COLUMNS:
            limit = f"the limit for {self.format} is {MAX_COLUMNS:,}"
            raise self.error(f"it has {n_columns:,} columns; {limit}, so save it as .npy")

    def lacks(self, problem: str) -> MissingColumnError:
        return MissingColumnError(f"{self.name}: {problem}")

    @contextmanager
    def naming(self) -> Iterator[None]:
        """Put the file's name on the complaints of code that knows only arrays."""
        try:
            yield
        except (TypeError, ValueError) as error:
            raise self.error(str(error)) from None


@contextmanager
def open_file(path: StrPath) -> Iterator[File]:
    """A file, a pipe or a folder of Parquet files, unpacked if it is gzip."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file; got {type(path).__name__}")
    with ExitStack() as cleanup:
        file = File(os.fspath(path), "text", [Path(path).expanduser()], cleanup)
        if file.path.is_dir():
            _list_parquet(file)
        else:
            _identify(file)
        yield file


def _list_parquet(file: File) -> None:
    file.format, file.parts = "parquet", sorted(file.path.glob("*.parquet"))
    if not file.parts:
        raise file.error("this is a folder with no .parquet files; name a file")


def _identify(file: File) -> None:
    if not file.path.is_file():  # a pipe can be read only once
        with open(file.path, "rb") as pipe, open(file.scratch / "piped", "wb") as copy:
            shutil.copyfileobj(pipe, copy)
        file.parts = [file.scratch / "piped"]
    if (start := _start(file)).startswith(b"\x1f\x8b"):
        _unpack(file)
        start = _start(file)
    if not start:
        raise file.error("the file is empty")
    for signature, what in _UNSUPPORTED.items():
        if start.startswith(signature):
            raise file.error(f"this is {what}")
    known = (name for signature, name in _SIGNATURES.items() if start.startswith(signature))
    file.format = next(known, "mat" if file.name.lower().endswith(".mat") else "text")


def _start(file: File) -> bytes:
    with open(file.path, "rb") as stream:
        return stream.read(8)


def _unpack(file: File) -> None:
    limit = max(MIN_GZIP_LIMIT, MAX_GZIP_RATIO * file.path.stat().st_size)
    unpacked = file.scratch / "unpacked"
    try:
        with gzip.open(file.path) as source, open(unpacked, "wb") as target:
            while block := source.read(128 * io.DEFAULT_BUFFER_SIZE):
                target.write(block)
                if target.tell() > limit:
                    raise file.error(
                        f"it unpacks to over {MAX_GZIP_RATIO} times its size; "
                        "if that is right, unpack it first"
                    )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise file.error(f"the gzip data is damaged ({error})") from None
    file.parts = [unpacked]
