"""Which tool wrote a file, told by its content alone."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from infercalc_intake.errors import InputError
from infercalc_intake.table import read_table
from infercalc_intake.text import MAX_BYTES, Source, json_lines, lines_of, parse_json, read_blocks
from infercalc_measure import files
from infercalc_measure.importers import (
    aiperf,
    console,
    evalscope,
    guidellm,
    inference_perf,
    llama_batched,
    llama_bench,
    serving,
    vllm_throughput,
)
from infercalc_measure.importers.tool_result import ToolResult, grid
from infercalc_measure.startup.recognise import read_startup

MAX_JSON_BYTES = 512 * 2**20  # GuideLLM's reports hold every prompt and answer
MAX_RESULTS = 10_000
FORMATS = (
    "the results of vllm bench, SGLang, GuideLLM, AIPerf, GenAI-Perf, EvalScope, inference-perf, "
    "llama-bench or llama-batched-bench, an engine's start-up log, or a sheet with the columns of "
    "`infercalc runs --csv`"
)

Reader = Callable[[], ToolResult]
Warn = Callable[[str], None]

_ONE_RESULT = (
    (aiperf.is_export, aiperf.read),
    (aiperf.is_aggregate, aiperf.read_aggregate),
    (serving.is_result, serving.read),
    (vllm_throughput.is_result, vllm_throughput.read),
    (evalscope.is_summary, evalscope.read),
    (inference_perf.is_stage, inference_perf.read),
    (llama_bench.is_test, llama_bench.read),
    (llama_batched.is_test, llama_batched.read),
)
_KEYS_OF_LARGE_REPORTS = ('"benchmarks"', '"total_output_tokens"')  # GuideLLM's; vLLM's
_HEAD = 20_000
_JSON_START = re.compile(r"\s*(\{|\[\s*[{\]]|/[/*]|```json)")
_METRICS = re.compile(r"^# TYPE \w", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def read_results(source: Source, field: str, warn: Warn) -> list[tuple[str, ToolResult]]:
    """Each result in the file, after its place there. `warn` is told of columns left unread."""
    blocks = read_blocks(source, field, max_bytes=MAX_JSON_BYTES)
    readers = list(islice(_readers(blocks, field, warn), MAX_RESULTS + 1))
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


def _readers(blocks: Iterator[str], field: str, warn: Warn) -> Iterator[tuple[str | None, Reader]]:
    start = ""
    while len(start.lstrip()) < _HEAD and (block := next(blocks, None)) is not None:
        start += block
    start = _COLOUR.sub("", start)
    if not start.strip():
        raise InputError(f"{field}: the file is empty.")
    if not _JSON_START.match(start):
        yield from _text_readers(_whole(start, blocks, field), field, warn)
        return
    found = islice(_json_records(start, blocks, field), MAX_RESULTS + 1)
    records = [_audited(record, field) for record in found]
    if records and all(map(_is_own, records)):
        yield from _own_readers(files.read_records(records, field), warn)
        return
    for record in records:
        yield from ((None, reader) for reader in _json_readers(record, field))


def _whole(start: str, blocks: Iterator[str], field: str) -> str:
    """Only the reports that hold every request may be over the usual limit."""
    pieces, length = [start], len(start)
    while length <= MAX_BYTES and (block := next(blocks, None)) is not None:
        pieces.append(block)
        length += len(block)
    text = "".join(pieces)
    if length > MAX_BYTES and not any(key in text for key in _KEYS_OF_LARGE_REPORTS):
        raise InputError(f"{field}: the file is over the limit of {MAX_BYTES // 2**20} MiB.")
    return "".join([text, *blocks])


def _text_readers(text: str, field: str, warn: Warn) -> Iterator[tuple[str | None, Reader]]:
    text = _COLOUR.sub("", text)
    head = text[:_HEAD]
    if console.BANNER.search(text):
        yield from ((None, partial(serving.read, record)) for record in console.records(text))
    elif llama_bench.MARKDOWN_HEADER.search(head):
        tests = _placed(lambda: llama_bench.markdown_tests(text), field)
        yield from ((None, partial(llama_bench.read, test)) for test in tests)
    elif llama_batched.HEADER.search(text):
        tests = llama_batched.table_tests(text, field)
        yield from ((None, partial(llama_batched.read, test)) for test in tests)
    elif re.search(r"avg[ _]ts", head, re.IGNORECASE):
        for row in read_table(text.encode(), field, required=("n_prompt", "n_gen", "avg_ts")):
            test = {"gpu_info": "", **row}
            yield f"{field}, line {row.line}", partial(llama_bench.read, test)
    elif rows := _placed(lambda: grid(text, guidellm.CSV_MARKER), field):
        benchmarks = _placed(lambda: guidellm.csv_benchmarks(rows), field)
        yield from ((None, partial(guidellm.read, benchmark)) for benchmark in benchmarks)
    elif rows := _placed(lambda: grid(text, aiperf.CSV_MARKER), field):
        yield None, partial(aiperf.read, aiperf.csv_export(rows))
    elif startup := _placed(lambda: read_startup(text), field):
        yield None, partial(ToolResult, startup.setup, startup=startup)
    elif files.has_heading(head):
        yield from _own_readers(files.read_sheet(text.encode(), field), warn)
    elif _METRICS.search(text):
        raise InputError(f"{field}: these are a server's metrics. Give them to `infercalc audit`.")
    else:
        raise _not_recognised(field)


def _audited(record: Any, field: str) -> Any:
    """An audit's figures are a whole fleet's. It holds one replica's as a measurement."""
    if not (isinstance(record, dict) and "replicas_needed" in record):
        return record
    if not record.get("measurement"):
        raise InputError(f"{field}: this audit found no load that could be measured.")
    return record["measurement"]


def _is_own(record: Any) -> bool:
    return isinstance(record, dict) and {"input_tokens", "hardware"} <= files.named(record).keys()


def _own_readers(sheet: files.Sheet, warn: Warn) -> Iterator[tuple[str, Reader]]:
    for warning in sheet.warnings:
        warn(warning)
    return ((where, partial(ToolResult, fields, own=True)) for where, fields in sheet.rows)


def _json_records(start: str, blocks: Iterator[str], field: str) -> Iterable[Any]:
    """One object, an array of them, or one on each line."""
    while "\n" not in start.strip() and len(start) <= MAX_BYTES:
        if not (more := "".join(islice(blocks, 32))):
            break
        start += more
    first_line, _, rest = start.strip().partition("\n")
    if first_line.rstrip().endswith("}") and rest.lstrip().startswith("{"):
        return json_lines(lines_of(chain([start], blocks), field), field)
    text = _whole(start, blocks, field)
    if text.lstrip().startswith("[") and '"avg_ts"' in text and not text.rstrip().endswith("]"):
        text = text[: text.rfind("}") + 1] + "]"  # llama-bench crashed: its finished tests stand
    document = parse_json(text, field)
    return document if isinstance(document, list) else [document]


def _json_readers(record: Any, field: str) -> list[Reader]:
    if not isinstance(record, dict):
        raise _not_recognised(field)
    if guidellm.is_report(record):
        return [partial(guidellm.read, benchmark) for benchmark in record["benchmarks"]]
    for is_its, read in _ONE_RESULT:
        if is_its(record):
            return [partial(read, record)]
    raise _not_recognised(field)


def _not_recognised(field: str) -> InputError:
    return InputError(f"{field}: this is no format that can be imported. Give {FORMATS}.")
