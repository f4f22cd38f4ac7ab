"""Keeps a command from writing over a file that it has read or has just written.

Files are told apart as the file system does it, so no spelling of a path or link gets round this.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from infercalc_intake.errors import InputError

_in_use: ContextVar[dict[tuple[int, int], str] | None] = ContextVar("in_use", default=None)


@contextmanager
def guarding_files() -> Iterator[None]:
    """The span of one command, or of one call that writes a file."""
    outer = _in_use.get()
    token = _in_use.set({} if outer is None else outer)
    try:
        yield
    finally:
        _in_use.reset(token)


def note_use(path: Path, role: str) -> None:
    """`role` says what the file is to the command, as in "read as trace"."""
    if (in_use := _in_use.get()) is not None and (identity := _identity(path)):
        in_use.setdefault(identity, role)


def check_unused(path: Path, field: str) -> None:
    if (identity := _identity(path)) and (role := (_in_use.get() or {}).get(identity)):
        raise InputError(
            f"{field}: {path} is also {role}, so it was left as it is. Name another file."
        )


def _identity(path: Path) -> tuple[int, int] | None:
    """None for what is no regular file, such as a terminal."""
    with suppress(OSError, ValueError):
        if (resolved := Path(os.path.realpath(os.path.expanduser(path)))).is_file():  # noqa: PTH111
            status = resolved.stat()
            return status.st_dev, status.st_ino
    return None
