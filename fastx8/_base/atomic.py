"""Writing a file so that it is whole or not there at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` only if the block succeeds."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():  # such as /dev/stdout, which must not be replaced
        yield given
        return
    target = given.resolve()
    draft = target.with_name(f".fastx8-{secrets.token_hex(6)}.tmp")
    try:
        try:
            draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        yield draft
        with open(draft, "rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
