"""Text and JSON as people save them: any usual encoding and line ending, within limits."""

import codecs
import contextlib
import gzip
import io
import json
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from intake.errors import InputError

Source = Path | bytes
Progress = Callable[[float], None]
"""Called now and then with the share done, from 0 to 1."""

MAX_BYTES = 64 * 2**20
MAX_NESTING = 64
_BLOCK = 2**18

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel workbook or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF",
}


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("intake.windows-1252", _as_windows_1252)


def _encoding(head: bytes, field: str) -> str:
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{field}: this is {kind}. Save it as CSV or JSON text.")
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    if len(head) > 1 and (head[0] == 0) != (head[1] == 0):
        return "utf-16-le" if head[0] else "utf-16-be"
    return "utf-8-sig"


def _too_large(field: str, max_bytes: int) -> InputError:
    return InputError(f"{field}: the file is over the limit of {max_bytes / 2**20:,.0f} MiB.")


def _peek(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    head = stream.read(4)
    stream.seek(0)
    return head


def _open(source: Source, field: str, max_bytes: int) -> IO[bytes]:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if "\0" in str(source):
        raise InputError(f"{field}: {str(source)[:80]!r} is not a file name.")
    file = Path(os.path.expanduser(source)).open("rb")  # noqa: PTH111, SIM115
    if file.seekable():
        return file
    with file:
        return io.BytesIO(file.read(max_bytes + 1))


def _blocks(source: Source, field: str, max_bytes: int, progress: Progress | None) -> Iterator[str]:
    """The decoded text, a piece at a time, with every line ending as a line feed."""
    try:
        with _open(source, field, max_bytes) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            if size > max_bytes:
                raise _too_large(field, max_bytes)
            stream = gzip.GzipFile(fileobj=file) if _peek(file)[:2] == b"\x1f\x8b" else file
            encoding = _encoding(_peek(stream), field)
            text = io.TextIOWrapper(stream, encoding, errors="intake.windows-1252")
            while block := text.read(_BLOCK):
                if "\0" in block:
                    raise InputError(f"{field}: this is not a text file.")
                if stream.tell() > max_bytes:
                    raise _too_large(field, max_bytes)
                if progress:
                    progress(file.tell() / max(size, file.tell()))
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeError) as error:
        raise InputError(f"{field}: the file is damaged ({error}).") from None
    except OSError as error:
        name = "the file" if isinstance(source, bytes) else source
        raise InputError(f"{field}: cannot read {name}: {error.strerror or error}.") from None


def rereadable(source: Source, field: str) -> Source:
    """The source, or the text of a pipe, which can be read only once."""
    if isinstance(source, bytes) or os.path.isfile(source):  # noqa: PTH113
        return source
    return read_text(source, field).encode()


def read_text(source: Source, field: str, *, max_bytes: int = MAX_BYTES) -> str:
    """A whole file. UTF-8, UTF-16, UTF-32, Windows-1252 and gzip are told apart by content."""
    return "".join(_blocks(source, field, max_bytes, None))


def read_lines(
    source: Source, field: str, *, max_bytes: int = MAX_BYTES, progress: Progress | None = None
) -> Iterator[str]:
    """A file's lines with their endings, without holding the file in memory."""
    begun: list[str] = []
    for block in _blocks(source, field, max_bytes, progress):
        *lines, rest = block.split("\n")
        if lines:
            lines[0] = "".join(begun) + lines[0]
            begun.clear()
        begun.append(rest)
        if len(begun) * _BLOCK > MAX_BYTES + _BLOCK:
            raise InputError(f"{field}: a line is over the limit of {MAX_BYTES // 2**20} MiB.")
        for line in lines:
            yield line + "\n"
    if last := "".join(begun):
        yield last


def looks_like_json(text: str) -> bool:
    """Whether text is meant as JSON and not as a table, even if it opens with a comment."""
    return text.lstrip().startswith(("{", "[", "//", "/*", "```json"))


def _nested_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [x for item in containers for x in (item.values() if type(item) is dict else item)]
    return True


def parse_json(text: str, field: str, first_line: int = 1) -> Any:
    """One JSON value. NaN and Infinity pass, since benchmark tools write them."""
    too_deep = f"{field}: JSON is nested deeper than the limit of {MAX_NESTING}."
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise InputError(f"{field}: the file is empty.") from None
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{field}: not valid JSON at {place}: {error.msg}.") from None
    except RecursionError:
        raise InputError(too_deep) from None
    except ValueError:
        raise InputError(f"{field}: a number in the JSON has too many digits.") from None
    if text.count("[") + text.count("{") > MAX_NESTING and _nested_too_deep(value):
        raise InputError(too_deep)
    return value


def read_json(source: Source, field: str, *, max_bytes: int = MAX_BYTES) -> Any:
    """A file that holds one JSON value."""
    return parse_json(read_text(source, field, max_bytes=max_bytes), field)


def read_json_lines(
    source: Source, field: str, *, max_bytes: int = MAX_BYTES, progress: Progress | None = None
) -> Iterator[Any]:
    """The value on each line that is not blank, one at a time."""
    lines = read_lines(source, field, max_bytes=max_bytes, progress=progress)
    for number, line in enumerate(lines, 1):
        if line := line.lstrip("\ufeff").strip():
            yield parse_json(line, field, number)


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
                file.writelines(blocks)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
