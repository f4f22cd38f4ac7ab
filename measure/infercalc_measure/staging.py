"""Moving several new files into a folder: all of them or none, even if the writer is killed.

They are written in a hidden folder that bears the writer's process id. Renaming that folder commits
them. Whoever comes next finishes a committed move, and clears away one that was not.
"""

import hashlib
import os
import secrets
import shutil
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

ABANDONED_S = 3600  # for a writer on another machine, whose process cannot be seen
_WRITING, _COMMITTED = ".saving", ".saved"


def add_files(folder: Path, texts: Mapping[str, str]) -> None:
    """Raises OSError, and then has added nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    tidy(folder)
    writer = f"{_machine()}-{os.getpid()}-{secrets.token_hex(4)}"
    staged, committed = (folder / f"{state}-{writer}" for state in (_WRITING, _COMMITTED))
    try:
        staged.mkdir()
        for name, text in texts.items():
            with (staged / name).open("x", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        staged.rename(committed)
        for name in texts:
            (committed / name).replace(folder / name)
    except BaseException:
        if committed.exists():
            for name in texts.keys() - {path.name for path in committed.iterdir()}:
                (folder / name).unlink(missing_ok=True)
        raise
    finally:
        for each in (staged, committed):
            shutil.rmtree(each, ignore_errors=True)


def tidy(folder: Path) -> None:
    """Deal with what killed writers left, as far as this user may."""
    for path in folder.glob(".*"):
        with suppress(OSError):
            state = path.name.partition("-")[0]
            if state in (_WRITING, _COMMITTED) and _is_abandoned(path):
                for file in path.iterdir() if state == _COMMITTED else ():
                    file.replace(folder / file.name)
                shutil.rmtree(path)
            elif path.suffix == ".tmp" and _is_abandoned(path):  # as release 1.0 left them
                path.unlink()


def _machine() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]


def _is_abandoned(path: Path) -> bool:
    import psutil

    match path.name.split("-"):
        case [_, machine, pid, _] if machine == _machine() and not psutil.pid_exists(int(pid)):
            return True
    return time.time() - path.stat().st_mtime > ABANDONED_S
