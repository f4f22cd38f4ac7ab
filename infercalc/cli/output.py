"""How every command prints: results on stdout, everything else on stderr.

Text is printed as it is, with no markup, and control characters are made harmless.
"""

import re
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from infercalc import formatting
from infercalc.export import to_csv, to_json
from infercalc_intake.text import Progress
from infercalc_intake.writing import write_output

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON alone on stdout.")]
CsvFlag = Annotated[
    Path | None, typer.Option("--csv", metavar="FILE", help="Also write the result as CSV.")
]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NUMERIC = re.compile(r"[-+~]?\$?\d[\d,.]*( ?[A-Za-z%/]{1,5})?")
_GAP = "  "
_PROSE_WIDTH = 28
_QUIET_S = 2.0


def _print(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(_CONTROL.sub("?", text).encode(encoding, "replace").decode(encoding), file=stream)


def _screen_width() -> int:
    """Piped output is never wrapped, so that a row stays one line."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def say(text: str = "") -> None:
    """A line of the result, on stdout."""
    _print(text, sys.stdout)


def note(text: str) -> None:
    """A message, on stderr."""
    sys.stdout.flush()
    _print(text, sys.stderr)


def warn(text: str) -> None:
    """A warning, on stderr."""
    note(f"Warning: {text}")


def write(
    path: Path, field: str, content: str | bytes | Iterator[bytes], has_result: bool = True
) -> None:
    """Write the file of a flag such as `--csv`, and say what became of it."""
    written = write_output(path, field, content, has_result)
    note(f"Wrote {path}" if written else f"There is nothing to write, so {path} is unchanged.")


def emit(
    result: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    as_json: bool,
    csv: Path | None,
    show: Callable[[], None],
    rows: Sequence[Mapping[str, Any]] | None = None,
) -> None:
    """Print JSON or call `show`, then write the CSV: the result, or its `rows` where it has some.

    The file comes last, so that a bad path does not lose the printed result.
    """
    if as_json:
        print(to_json(result))
    else:
        show()
    if csv is not None:
        whole = [result] if isinstance(result, Mapping) else result
        table = whole if rows is None else rows
        write(csv, "csv", to_csv(table), has_result=any(not row.get("error") for row in table))


def _column(heading: str, cells: list[str], wrap: bool) -> list[list[str]]:
    """The lines of the heading and of each cell, padded to one width. Numbers go right."""
    lines = [_wrapped(text, _PROSE_WIDTH) if wrap else [text] for text in cells]
    widest = max(len(line) for cell in lines for line in cell)
    lines.insert(0, _wrapped(heading, max(widest, 6, *map(len, heading.split()))))
    width = max(widest, *map(len, lines[0]))
    present = [text for text in cells if text not in ("", formatting.MISSING, formatting.NO_PRICE)]
    pad = str.rjust if all(map(_NUMERIC.fullmatch, present)) else str.ljust
    return [[pad(line, width) for line in cell] for cell in lines]


def _width(columns: Sequence[list[list[str]]]) -> int:
    return sum(len(column[0][0]) + len(_GAP) for column in columns) - len(_GAP)


def _print_columns(columns: Sequence[list[list[str]]]) -> None:
    for index, cells in enumerate(zip(*columns, strict=True)):
        height = max(map(len, cells))
        blanks = [[" " * len(cell[0])] * (height - len(cell)) for cell in cells]
        padded = [c + b if index else b + c for c, b in zip(cells, blanks, strict=True)]
        for line in zip(*padded, strict=True):
            say(_GAP.join(line).rstrip())
        if index == 0:
            say(_GAP.join("-" * len(cell[0]) for cell in cells))


def print_table(
    rows: Sequence[Mapping[str, Any]], columns: Mapping[str, str], title: str | None = None
) -> None:
    """The rows' values under `columns`, which maps a key to its heading. Nothing is cut off.

    On a narrow screen prose is wrapped, and columns that still do not fit go on in a table
    below, which repeats the first column.
    """
    if title:
        say(title)
    if not rows:
        say("(none)")
        return
    texts = {k: [" ".join(formatting.cell(row.get(k)).split()) for row in rows] for k in columns}
    screen = _screen_width()
    laid_out = [_column(columns[key], texts[key], wrap=False) for key in columns]
    if _width(laid_out) > screen:
        laid_out = [_column(columns[key], texts[key], wrap=True) for key in columns]
    part = laid_out[:2]
    for column in laid_out[2:]:
        if _width([*part, column]) > screen:
            _print_columns(part)
            say()
            part = laid_out[:1]
        part.append(column)
    _print_columns(part)


def print_fields(pairs: Iterable[tuple[str, Any]] | Mapping[str, Any]) -> None:
    """A label and its value on each line, aligned. A value is one line, fit for copying."""
    fields = list(pairs.items() if isinstance(pairs, Mapping) else pairs)
    width = max((len(label) for label, _ in fields), default=0)
    for label, value in fields:
        say(f"{label:<{width}}{_GAP}{formatting.cell(value)}".rstrip())


def _progress_lines(description: str) -> Progress:
    last = time.monotonic()

    def report(share: float) -> None:
        nonlocal last
        if time.monotonic() - last >= _QUIET_S:
            last = time.monotonic()
            note(f"{description}: {share:.0%}")

    return report


@contextmanager
def progress(description: str) -> Iterator[Progress]:
    """`with progress("Reading") as report:` gives a function to call with the share done.

    A terminal gets a bar that vanishes afterwards; a log gets a line every two seconds.
    """
    if not sys.stderr.isatty():
        yield _progress_lines(description)
        return
    from rich import console
    from rich import progress as bars

    label = bars.TextColumn("{task.description}", markup=False)
    parts = label, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn()
    stderr = console.Console(stderr=True, markup=False)
    with bars.Progress(*parts, console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(_CONTROL.sub("?", description), total=1)
        yield lambda share: bar.update(task, completed=share)
