"""What one browser has brought, held in the server's memory so that a reload keeps it.

A link names an upload by a digest of its content. The same link in another browser finds nothing
under that name, until the same file is uploaded there.
"""

import hashlib
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal

from infercalc_measure.measurement import Measurement

Kind = Literal["model", "trace", "period", "profile", "catalog", "bill"]

KEPT_HOURS = 12  # after the last visit
MOST_BROWSERS = 200
MOST_TRACES, MOST_OF_A_KIND = 3, 200
_LARGEST_CONFIG = 2**20
_REFERENCE = re.compile(r"upload:([0-9a-f]{12}):(.+)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Upload:
    kind: Kind
    digest: str
    name: str
    value: Any
    fitted_to: tuple[str, ...] = ()  # of a profile made here: the ids of its measurements
    config: bytes = b""  # of a model, which a stored run of it needs a copy of

    @property
    def reference(self) -> str:
        """What stands for it in a link."""
        return f"upload:{self.digest}:{self.name}"


@dataclass(frozen=True, eq=False)
class Removal:
    """Something that was deleted, in words, and how to put it back."""

    what: str
    restore: Callable[[], object]


@dataclass
class Workspace:
    uploads: dict[tuple[Kind, str], Upload] = field(default_factory=dict)  # oldest first
    measurements: dict[str, Measurement] = field(default_factory=dict)  # not in the store
    calibration: tuple[list[str], dict[str, Any]] | None = None  # with the ids of its rows
    audit: Any = None  # the last one, without its scrapes
    removals: list[Removal] = field(default_factory=list)
    last_visit: float = field(default_factory=time.monotonic)

    def add(
        self,
        kind: Kind,
        name: str,
        content: bytes,
        read: Callable[[str], Any],
        fitted_to: tuple[str, ...] = (),
    ) -> Upload:
        """Keep what `read` makes of a file. It is handed the name that the file goes by."""
        digest = hashlib.sha256(content).hexdigest()[:12]
        others = [each for each in self.of_kind(kind) if each.digest != digest]
        name = re.sub("[,=]", "_", name).strip()[:100] or "upload"
        if kind == "model":
            name = _numbered(name, {each.name for each in others})
        is_config = kind == "model" and len(content) < _LARGEST_CONFIG and content[:4] != b"GGUF"
        upload = Upload(kind, digest, name, read(name), fitted_to, content * is_config)
        for oldest in others[
            : 1 - (MOST_TRACES if kind in ("trace", "period") else MOST_OF_A_KIND)
        ]:
            self.uploads.pop((kind, oldest.digest), None)
        self.uploads[kind, digest] = upload
        return upload

    def find(self, kind: Kind, reference: str) -> Upload | None:
        found = _REFERENCE.fullmatch(reference)
        return self.uploads.get((kind, found[1])) if found else None

    def of_kind(self, kind: Kind) -> list[Upload]:
        return [each for each in list(self.uploads.values()) if each.kind == kind]

    def visit(self) -> None:
        self.last_visit = time.monotonic()

    @property
    def is_empty(self) -> bool:
        return not any(
            (self.uploads, self.measurements, self.calibration, self.audit, self.removals)
        )


def is_reference(value: str) -> bool:
    return _REFERENCE.fullmatch(value) is not None


def file_name(value: str) -> str:
    """The name of the upload that a value refers to; any other value as it is."""
    found = _REFERENCE.fullmatch(value)
    return found[2] if found else value


def _numbered(name: str, taken: set[str]) -> str:
    """A second `config.json` is `config (2).json`."""
    suffix = PurePosixPath(name).suffix
    numbered = (f"{name.removesuffix(suffix)} ({n}){suffix}" for n in range(2, len(taken) + 2))
    return next(each for each in (name, *numbered) if each not in taken)


_WORKSPACES: dict[tuple[str, bool], Workspace] = {}
_LOCK = threading.Lock()


def workspace_of(browser: str, trusted: bool) -> Workspace:
    """A browser's workspace. To make room, empty ones go first, and then the longest unused."""
    with _LOCK:
        found = _WORKSPACES.pop((browser, trusted), None) or Workspace()
        found.visit()
        recent = [
            (key, each)
            for key, each in _WORKSPACES.items()
            if found.last_visit - each.last_visit < KEPT_HOURS * 3600
        ]
        recent.sort(key=lambda pair: (pair[1].is_empty, -pair[1].last_visit))
        _WORKSPACES.clear()
        _WORKSPACES.update([*recent[: MOST_BROWSERS - 1], ((browser, trusted), found)])
        return found
