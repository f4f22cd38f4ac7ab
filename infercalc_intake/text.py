"""Reading text and JSON as people save them: any usual encoding and line ending, within limits."""

import codecs
import gzip
import io
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

from infercalc_intake.errors import InputError
from infercalc_intake.filler import with_content
from infercalc_intake.guard import note_use
from infercalc_intake.parquet import parquet_text
from infercalc_intake.workbook import workbook_text

Source = Path | bytes
Progress = Callable[[float], None]
"""Called now and then with the share done, from 0 to 1."""

MAX_BYTES = 64 * 2**20
MAX_NESTING = 64
MANY_OBJECTS, SMALLEST_OBJECT = 1_000_000, 32  # characters; in memory an object takes 200 bytes
_BLOCK = 2**18

_UNMARKED = ["utf_16_le", "utf_16_be"]  # almost any bytes read as these, as Chinese characters
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", *_UNMARKED]
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook with a password, or of the old .xls kind",
    b"%PDF": "a PDF",
}
_WORKBOOK, _PARQUET = b"PK\x03\x04", b"PAR1"


def _encoding(block: bytes, field: str) -> str:
    """The first of `_ENCODINGS` in which the block reads as text.

    The library's own ranking is for prose: it takes UTF-8's "café,€2" for Windows-1252.
    """
    from charset_normalizer import from_bytes

    readable = [
        match.encoding
        for match in from_bytes(block, cp_isolation=_ENCODINGS, threshold=10)
        if "\0" not in str(match) and (match.encoding not in _UNMARKED or str(match)[:1].isascii())
    ]
    if not readable:
        raise InputError(f"{field}: this is not a text file.")
    return min(readable, key=_ENCODINGS.index)


def _too_large(field: str, max_bytes: int) -> InputError:
    return InputError(f"{field}: the file is over the limit of {max_bytes / 2**20:,.0f} MiB.")


def _peek(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    head = stream.read(4)
    stream.seek(0)
    return head


def _read_block(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    """It reads on to the next plain ASCII, so as not to end inside a character."""
    block = bytearray(stream.read(_BLOCK))
    while not block[-4:].isascii() and len(block) < 8 * _BLOCK and (more := stream.read(4)):
        block += more
    return bytes(block)


def _open(source: Source, field: str, max_bytes: int) -> IO[bytes]:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if "\0" in str(source):
        raise InputError(f"{field}: {str(source)[:80]!r} is not a file name.")
    file = Path(os.path.expanduser(source)).open("rb")  # noqa: PTH111, SIM115
    note_use(source, f"read as {field}")
    if file.seekable():
        return file
    with file:
        return io.BytesIO(file.read(max_bytes + 1))


def _decoded(blocks: Iterator[bytes], field: str) -> Iterator[str]:
    """Plain ASCII says nothing of the encoding, so the first block with anything else decides."""
    for block in blocks:
        if block.isascii() and b"\0" not in block:
            yield block.decode()
        else:
            texts = codecs.iterdecode(chain([block], blocks), _encoding(block, field))
            yield next(texts, "").removeprefix("\ufeff")
            yield from texts


def _unpacked(
    file: IO[bytes], field: str, max_bytes: int, progress: Progress | None
) -> Iterator[str]:
    """A workbook or a Parquet file is read as the CSV that it would be saved as."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size > max_bytes:
        raise _too_large(field, max_bytes)
    if _peek(file) == _WORKBOOK:
        yield from workbook_text(file, field)
        return
    if _peek(file) == _PARQUET:
        yield from parquet_text(file, field, max_bytes, progress)
        return
    stream = gzip.GzipFile(fileobj=file) if _peek(file)[:2] == b"\x1f\x8b" else file
    if _peek(stream) in (_WORKBOOK, _PARQUET):
        raise InputError(f"{field}: this is a gzipped workbook or Parquet file. Unpack it.")
    if kind := _NOT_TEXT.get(_peek(stream)):
        raise InputError(f"{field}: this is {kind}. Save it as CSV, JSON or .xlsx.")
    for block in _decoded(iter(lambda: _read_block(stream), b""), field):
        if "\0" in block:
            raise InputError(f"{field}: this is not a text file.")
        if stream.tell() > max_bytes:
            raise _too_large(field, max_bytes)
        if progress:
            progress(file.tell() / max(size, file.tell()))
        yield block


def read_blocks(
    source: Source, field: str, *, max_bytes: int = MAX_BYTES, progress: Progress | None = None
) -> Iterator[str]:
    """The decoded text, a piece at a time, with every line ending as a line feed."""
    newlines, length = io.IncrementalNewlineDecoder(None, translate=True), 0
    try:
        with _open(source, field, max_bytes) as file:
            blocks = map(newlines.decode, _unpacked(file, field, max_bytes, progress))
            for block in with_content(blocks, field):
                if (length := length + len(block)) > max_bytes:
                    raise _too_large(field, max_bytes)
                yield block
            yield newlines.decode("", final=True)
    except UnicodeError:
        raise InputError(f"{field}: the file mixes encodings. Save it as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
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
    return "".join(read_blocks(source, field, max_bytes=max_bytes))


def read_lines(
    source: Source, field: str, *, max_bytes: int = MAX_BYTES, progress: Progress | None = None
) -> Iterator[str]:
    """A file's lines with their endings, without holding the file in memory."""
    return lines_of(read_blocks(source, field, max_bytes=max_bytes, progress=progress), field)


def lines_of(blocks: Iterable[str], field: str, longest: int = MAX_BYTES) -> Iterator[str]:
    begun: list[str] = []
    for block in blocks:
        *lines, rest = block.split("\n")
        if lines:
            lines[0] = "".join(begun) + lines[0]
            begun.clear()
        begun.append(rest)
        if sum(map(len, begun)) > longest:
            raise InputError(f"{field}: a line is over the limit of {longest // 2**20} MiB.")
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
    containers = text.count("[") + text.count("{")
    if containers > max(MANY_OBJECTS, len(text) / SMALLEST_OBJECT):
        raise InputError(
            f"{field}: the JSON is over the limit of {MANY_OBJECTS:,} nearly empty objects."
        )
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
    if containers > MAX_NESTING and _nested_too_deep(value):
        raise InputError(too_deep)
    return value


def read_json(source: Source, field: str, *, max_bytes: int = MAX_BYTES) -> Any:
    """A file that holds one JSON value."""
    return parse_json(read_text(source, field, max_bytes=max_bytes), field)


def read_json_lines(
    source: Source, field: str, *, max_bytes: int = MAX_BYTES, progress: Progress | None = None
) -> Iterator[Any]:
    """The value on each line that is not blank, one at a time."""
    return json_lines(read_lines(source, field, max_bytes=max_bytes, progress=progress), field)


def json_lines(lines: Iterable[str], field: str) -> Iterator[Any]:
    for number, line in enumerate(lines, 1):
        if line := line.lstrip("\ufeff").strip():
            yield parse_json(line, field, number)
