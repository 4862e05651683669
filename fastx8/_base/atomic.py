"""Writing a file so that it is whole or not there at all."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_STDOUT = 1
_MOST_LINKS = 40  # as Linux follows


def descriptor_of(path: str | os.PathLike[str]) -> int | None:
    """The open descriptor that a path such as `-`, `/dev/stdout` or `/dev/fd/3` writes to."""
    if os.fspath(path) == "-":
        return _STDOUT
    step, descriptors = Path(path).expanduser(), Path("/dev/fd").resolve()
    for _ in range(_MOST_LINKS):
        if step.name.isdecimal() and step.parent.resolve() == descriptors:
            return int(step.name)
        if not step.is_symlink():
            break
        step = step.parent / step.readlink()
    return None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file to write, which takes the place of `path` only if the block succeeds.

    A pipe, a device or an open descriptor cannot be replaced, and is written directly.
    """
    given = Path(path).expanduser()
    if (descriptor := descriptor_of(path)) is not None:
        # Opening it again by name would empty a log that the shell opened for appending.
        if sys.stdout is not None:
            sys.stdout.flush()
        with open(descriptor, "wb", closefd=False) as file:
            yield file
    elif given.exists() and not given.is_file():
        with open(given, "wb") as file:
            yield file
    else:
        target = given.resolve()
        draft = target.with_name(f".fastx8-{secrets.token_hex(6)}.tmp")
        try:
            with _open_draft(draft, target, os.fspath(path)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)


def _open_draft(draft: Path, target: Path, name: str) -> BinaryIO:
    """A new file with the owner and the permissions of any old `target`. Errors give its `name`."""
    try:
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        if target.exists():
            _copy_access(target, draft)
        return open(draft, "wb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None


def _copy_access(target: Path, draft: Path) -> None:
    old, new = target.stat(), draft.stat()
    # A rename needs no permission on the file itself, and root passes `os.access` anyway.
    if not old.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only")
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(draft, old.st_uid, old.st_gid)
        except PermissionError:
            problem = "Replacing the file would change its owner or group; remove it first"
            raise PermissionError(errno.EPERM, problem) from None
    shutil.copystat(target, draft)
