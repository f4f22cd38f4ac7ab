"""The table in a Parquet file, as CSV text. A nested field is the column `outer.inner`."""

import io
import json
from collections.abc import Callable, Iterator
from typing import IO, Any

from infercalc_intake.errors import InputError
from infercalc_intake.header import MAX_COLUMNS

LONGEST_TEXT = 10_000  # a log's prompts are longer, and are never read
_BLOCK_TEXTS = 10_000


def parquet_text(
    file: IO[bytes], field: str, max_bytes: int, progress: Callable[[float], None] | None
) -> Iterator[str]:
    import pyarrow as pa
    from pyarrow import csv, parquet

    try:
        about = parquet.read_metadata(file)
        _check_size(about, field, max_bytes)
        done = 0
        for batch in _batches(file, about):
            table = pa.Table.from_batches([batch])
            while any(pa.types.is_struct(kind) for kind in table.schema.types):
                table = table.flatten()
            named = [
                (name, _as_text(column.chunk(0)))
                for name, column in zip(table.column_names, table.columns, strict=True)
                if not name.startswith("__index_level_")
            ]
            table = pa.table([cells for _, cells in named], [name for name, _ in named])
            csv.write_csv(table, text := io.BytesIO(), csv.WriteOptions(include_header=not done))
            done += batch.num_rows
            if progress:
                progress(done / about.num_rows)
            yield text.getvalue().decode(errors="replace").replace("\0", " ")
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:100]
        raise InputError(f"{field}: the Parquet file is damaged ({cause}).") from None


def _batches(file: IO[bytes], about: Any) -> Iterator[Any]:
    """Texts stay in their dictionaries, where a prompt that every row repeats is held once."""
    from pyarrow import parquet

    leaves = [
        each
        for each in about.schema
        if not each.max_repetition_level or each.physical_type.startswith("INT")
    ]
    texts = [each.path for each in leaves if each.physical_type == "BYTE_ARRAY"]
    reader = parquet.ParquetFile(file, metadata=about, read_dictionary=texts, buffer_size=2**20)
    rows, paths = _BLOCK_TEXTS // max(len(texts), 1), [each.path for each in leaves]
    for group in range(about.num_row_groups):
        yield from reader.iter_batches(rows, [group], paths, use_threads=False)


def _check_size(about: Any, field: str, max_bytes: int) -> None:
    """Every value takes a byte of text at least, so the footer shows a file that is too large."""
    if about.num_columns > MAX_COLUMNS:
        raise InputError(f"{field}: the table is over the limit of {MAX_COLUMNS:,} columns.")
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    values = sum(g.column(index).num_values for g in groups for index in range(g.num_columns))
    if max(values, sum(group.total_byte_size for group in groups)) > max_bytes:
        raise InputError(
            f"{field}: unpacked, the file is over the limit of {max_bytes / 2**20:,.0f} MiB."
        )


def _as_text(cells: Any) -> Any:
    """A number such as 1.024 gets a further zero, so that it cannot be taken for a thousand."""
    import pyarrow as pa
    from pyarrow import compute, types

    kind = cells.type
    if types.is_dictionary(kind):
        used = compute.unique(cells.indices).drop_null()
        return _as_text(cells.dictionary.take(used)).take(compute.index_in(cells.indices, used))
    if types.is_nested(kind):
        if not (
            (types.is_list(kind) or types.is_large_list(kind)) and types.is_integer(kind.value_type)
        ):
            return pa.nulls(len(cells), pa.string())  # only lists of ids are ever read
        return pa.array([None if ids is None else json.dumps(ids) for ids in cells.to_pylist()])
    if types.is_duration(kind):
        cells = cells.cast(pa.int64()).cast(pa.timestamp(kind.unit))
    if types.is_floating(kind):
        cells = compute.if_else(compute.is_nan(cells), None, cells)
    try:
        text = cells.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # bytes that are no text
        return pa.nulls(len(cells), pa.string())
    if types.is_floating(kind) or types.is_decimal(kind):
        whole = compute.replace_substring_regex(text, r"\.0+$", "")
        return compute.replace_substring_regex(whole, r"(\.\d{3})$", r"\10")
    return compute.utf8_slice_codeunits(text, 0, LONGEST_TEXT)
