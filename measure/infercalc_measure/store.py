"""The user's measurements, kept between runs.

Each is a small file of its own, named by its id and moved into place whole. So a kill in
mid-write leaves no half record, two writers need no lock, and damage to one hides no other.
"""

import json
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from infercalc_intake.errors import InputError, unknown
from infercalc_intake.home import home
from infercalc_intake.text import read_json
from infercalc_intake.values import validated
from infercalc_measure import staging
from infercalc_measure.measurement import Measurement

FORMAT_VERSION = 1
MAX_RECORD_BYTES = 2**20


class NewerFormatError(InputError):
    """A record that a later release wrote. It is never overwritten."""


def folder() -> Path:
    return home() / "measurements"


def save(measurements: Iterable[Measurement]) -> list[Measurement]:
    """Keep all the measurements or, if that fails or is interrupted, none of them.

    Returns those that were new, with their ids.
    """
    by_name = {f"{each.id}.json": each for each in map(Measurement.identified, measurements)}
    new = {name: each for name, each in by_name.items() if not _is_kept(folder() / name)}
    if not new:
        return []
    saved_ns = time.time_ns()
    _add({name: _record(each, saved_ns + order) for order, (name, each) in enumerate(new.items())})
    return list(new.values())


def check_writable() -> None:
    """Raise an error now, before a long run, if its results could not be stored."""
    _add({})


def _record(measurement: Measurement, saved_ns: int) -> str:
    fields = measurement.model_dump(mode="json", exclude_none=True)
    record = {"format_version": FORMAT_VERSION, "saved_ns": saved_ns, "measurement": fields}
    return json.dumps(record, indent=1) + "\n"


def _add(records: Mapping[str, str]) -> None:
    try:
        staging.add_files(folder(), records)
    except OSError as error:
        raise InputError(
            f"Cannot store measurements in {folder()}: {error.strerror or error}. Nothing was "
            "stored. Make room, or set INFERCALC_HOME to a folder that you can write to."
        ) from None


def load() -> tuple[list[Measurement], list[str]]:
    """The measurements in the order saved, and a message for each record that can't be read."""
    records, problems = [], []
    for path in _paths().values():
        try:
            records.append(_read(path))
        except NewerFormatError as error:
            problems.append(str(error))
        except InputError as error:
            if path.exists():
                problems.append(f"{error} Remove it with `infercalc runs --delete {path.stem}`.")
    return [measurement for _, measurement in sorted(records, key=lambda r: r[0])], problems


def delete(ids: Iterable[str]) -> list[str]:
    """Remove these records, damaged ones too: all of them or, if an id is not known, none."""
    paths, chosen = _paths(), list(dict.fromkeys(ids))
    for name in chosen:
        if name not in paths:
            raise unknown("id", name, paths) if paths else InputError("id: nothing is stored.")
    try:
        for name in chosen:
            paths[name].unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot delete {error.filename}: {error.strerror}.") from None
    return chosen


def _paths() -> dict[str, Path]:
    try:
        staging.tidy(folder())
        return {path.stem: path for path in sorted(folder().iterdir()) if path.suffix == ".json"}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"Cannot read {folder()}: {error.strerror}.") from None


def _is_kept(path: Path) -> bool:
    """A damaged record does not count, so that saving it again mends it."""
    try:
        _read(path)
    except InputError as error:
        return isinstance(error, NewerFormatError)
    return True


def _read(path: Path) -> tuple[int, Measurement]:
    match read_json(path, str(path), max_bytes=MAX_RECORD_BYTES):
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise NewerFormatError(
                f"{path}: format version {version} is newer than this release reads "
                f"({FORMAT_VERSION}). Upgrade infercalc."
            )
        case {"format_version": 1, "saved_ns": int(saved_ns), "measurement": dict(fields)}:
            return saved_ns, validated(Measurement, {**fields, "id": path.stem}, str(path))
    raise InputError(f"{path}: this is not a stored measurement.")
