"""Which tool wrote a file, told by its content alone."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from intake.errors import InputError
from intake.table import read_table
from intake.text import Source, parse_json, read_json_lines, read_text
from measure import files
from measure.importers import aiperf, console, guidellm, llama_bench, serving
from measure.importers.found import Found, grid

MAX_BYTES = 512 * 2**20  # GuideLLM's reports hold every prompt and answer
MAX_RESULTS = 10_000
FORMATS = (
    "the results of vllm bench serve, SGLang, GuideLLM, AIPerf, GenAI-Perf or llama-bench, "
    "or a CSV with the columns of `infercalc runs --csv`"
)

Reader = Callable[[], Found]

_HEAD = 20_000
_JSON_START = re.compile(r"\s*(\{|\[\s*[{\]])")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_OWN_HEADING = re.compile(r"(?<!\w)(?<!\w )(input|output)[ _-]?tokens", re.IGNORECASE)


def read_results(source: Source, field: str) -> list[tuple[str, Found]]:
    """Each result in the file, after its place there."""
    readers = list(
        islice(_readers(read_text(source, field, max_bytes=MAX_BYTES), field), MAX_RESULTS + 1)
    )
    if not readers:
        raise InputError(f"{field}: the file has no results.")
    if len(readers) > MAX_RESULTS:
        raise InputError(f"{field}: over the limit of {MAX_RESULTS:,} results. Split the file.")
    results = []
    for count, (place, reader) in enumerate(readers, 1):
        where = place or (f"{field}, result {count}" if len(readers) > 1 else field)
        results.append((where, _placed(reader, where)))
    return results


def _placed(read: Callable[[], Any], where: str) -> Any:
    try:
        return read()
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _readers(text: str, field: str) -> Iterator[tuple[str | None, Reader]]:
    text = _COLOUR.sub("", text)
    head = text[:_HEAD]
    if not head.strip():
        raise InputError(f"{field}: the file is empty.")
    if _JSON_START.match(head):
        for record in _json_records(text, field):
            yield from ((None, reader) for reader in _json_readers(record, field))
    elif console.BANNER.search(text):
        yield from ((None, partial(serving.read, record)) for record in console.records(text))
    elif llama_bench.MARKDOWN_HEADER.search(head):
        tests = _placed(lambda: llama_bench.markdown_tests(text), field)
        yield from ((None, partial(llama_bench.read, test)) for test in tests)
    elif re.search(r"avg[ _]ts", head, re.IGNORECASE):
        for row in read_table(text.encode(), field, required=("n_prompt", "n_gen", "avg_ts")):
            test = {"gpu_info": "", **row}
            yield f"{field}, line {row.line}", partial(llama_bench.read, test)
    elif rows := _placed(lambda: grid(text, guidellm.CSV_MARKER), field):
        benchmarks = _placed(lambda: guidellm.csv_benchmarks(rows), field)
        yield from ((None, partial(guidellm.read, benchmark)) for benchmark in benchmarks)
    elif rows := _placed(lambda: grid(text, aiperf.CSV_MARKER), field):
        yield None, partial(aiperf.read, aiperf.csv_export(rows))
    elif _OWN_HEADING.search(head):
        for where, cells in files.read_rows(text.encode(), field):
            yield where, partial(Found, cells, own=True)
    else:
        raise _not_recognised(field)


def _json_records(text: str, field: str) -> list[Any]:
    """One object, an array of them, or one on each line."""
    first_line, _, rest = text.strip().partition("\n")
    if rest and first_line.rstrip().endswith("}") and rest.lstrip().startswith("{"):
        return list(read_json_lines(text.encode(), field, max_bytes=MAX_BYTES))
    document = parse_json(text, field)
    return document if isinstance(document, list) else [document]


def _json_readers(record: Any, field: str) -> list[Reader]:
    if not isinstance(record, dict):
        raise _not_recognised(field)
    if guidellm.is_report(record):
        return [partial(guidellm.read, benchmark) for benchmark in record["benchmarks"]]
    if aiperf.is_export(record):
        return [partial(aiperf.read, record)]
    if serving.is_result(record):
        return [partial(serving.read, record)]
    if llama_bench.is_test(record):
        return [partial(llama_bench.read, record)]
    if "input_tokens" in record and "hardware" in record:
        cells = files.own_fields(record, field)
        return [partial(Found, cells, own=True)] if cells else []
    raise _not_recognised(field)


def _not_recognised(field: str) -> InputError:
    return InputError(f"{field}: this is no format that can be imported. Give {FORMATS}.")
