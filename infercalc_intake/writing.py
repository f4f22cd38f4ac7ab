"""Writing a file whole or not at all, and never over one that the command uses."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from infercalc_intake.errors import InputError
from infercalc_intake.guard import check_unused, note_use


def write_atomically(path: Path, text: str | bytes | Iterator[bytes]) -> None:
    """Write a file, and its folder, so that a reader sees all of the old or all of the new."""
    data = text.encode("utf-8", "replace") if isinstance(text, str) else text
    blocks = [data] if isinstance(data, bytes) else data
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as file:  # a pipe or a terminal must not be replaced
                file.writelines(blocks)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    _copy_access(target, draft)
                file.writelines(blocks)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def _copy_access(old: Path, new: Path) -> None:
    """The permissions, and where the system allows it the owner. A read-only file stays whole."""
    status = old.stat()
    if not status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise OSError("the file is read-only")
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(new, status.st_uid, status.st_gid)
    new.chmod(stat.S_IMODE(status.st_mode))


def write_output(
    path: Path, field: str, content: str | bytes | Iterator[bytes], has_result: bool = True
) -> bool:
    """Write a file that the user named, and say whether it was written.

    It never replaces another file of the same command, nor any file when there is no result.
    """
    path = Path(os.path.expanduser(path))  # noqa: PTH111
    check_unused(path, field)
    if not has_result and os.path.isfile(path):  # noqa: PTH113
        return False
    write_atomically(path, content)
    note_use(path, f"written as {field}")
    return True
