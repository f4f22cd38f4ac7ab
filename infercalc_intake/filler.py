"""Stops early at a file that unpacks to little but blank lines, separators and brackets."""

from collections.abc import Iterable, Iterator

from infercalc_intake.errors import InputError

MOST_EMPTY_ROWS = 1_200_000  # a spreadsheet may save all of its million rows
MOST_FILLER_BYTES = 32 * 2**20
FILLER_PER_BYTE = 50  # of content, as in a deeply indented document

_FILLER = b" \t\n,;|{}[]\"'"


def with_content(blocks: Iterable[str], field: str) -> Iterator[str]:
    """The blocks, for as long as they hold something."""
    lines = filler = content = 0
    for block in blocks:
        data = block.encode(errors="replace")
        kept = len(data.translate(None, _FILLER))
        lines, filler, content = (
            lines + data.count(b"\n"),
            filler + len(data) - kept,
            content + kept,
        )
        if (
            lines > MOST_EMPTY_ROWS + content
            or filler > MOST_FILLER_BYTES + FILLER_PER_BYTE * content
        ):
            raise InputError(
                f"{field}: the file is over the limit for blank lines, empty cells and empty "
                "records, and has little else. Remove them."
            )
        yield block
