"""From a file and the user's statements to measurements."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.inputs.kinds import Tokens
from infercalc_calc.model.sizes import params_text, params_total
from infercalc_hardware.catalog import shipped_catalog
from infercalc_intake.declarations import Inputs
from infercalc_intake.errors import InputError
from infercalc_intake.text import Source
from infercalc_intake.values import validated
from infercalc_measure import gate
from infercalc_measure.importers.recognise import read_results
from infercalc_measure.importers.tool_result import ToolResult
from infercalc_measure.loads import per_replica
from infercalc_measure.measurement import Count, Measurement, Positive, with_notes
from infercalc_measure.progress import Failure
from infercalc_measure.startup.logged import Startup
from infercalc_measure.stated import USUAL, completed

STARTUP_LOG = "start-up log"
LENGTHS = ("input_tokens", "output_tokens")
SUM_SLACK = 0.02  # between a file's tokens a request and the two stated lengths
PARAMS_SLACK = 0.1  # between a file's count of parameters and the config's
_setup = attrgetter("model", "hardware", "weight_dtype", "tp", "pp", "dp")


class StatedLoad(Inputs):
    """The load, where a file does not give it."""

    concurrency: Count | None = None
    """Users: those of a closed loop."""
    rate: Positive | None = None
    """Requests/s: those that were offered."""
    input_tokens: Tokens | None = None
    """Input tokens: the mean length of a prompt."""
    output_tokens: Tokens | None = None
    """Output tokens: the mean length of an answer."""

    def fields(self) -> dict[str, Any]:
        if self.concurrency and self.rate:
            raise InputError("Give --concurrency or --rate, not both.")
        given = self.model_dump(exclude_none=True)
        if self.concurrency or self.rate:
            given["load"] = "open" if self.rate else "closed"
        return given


def import_file(
    source: Source,
    field: str,
    stated: Mapping[str, Any],
    load: Mapping[str, Any],
    context: Context | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[Measurement | Failure]:
    """The file's measurements that pass the gate, and a failure for each other result.

    A start-up log gives its setup and memory as a plain row, whose `source` is `STARTUP_LOG`.
    `stated` is `Stated.checked()`. `load` is the fields of the load, for files that give none.
    Models and devices are looked up in `context`. `warn` is told of columns that are not read.
    """
    context = context or gate.usual_context()
    placed = read_results(source, field, warn)
    results = [_result(where, found, stated, load, context) for where, found in placed]
    runs = {place: each for place, each in enumerate(results) if isinstance(each, Measurement)}
    places, wrong_setups = list(runs), set()
    for index, refusal in gate.refusals(list(runs.values()), context).items():
        run, (where, found) = runs.pop(places[index]), placed[places[index]]
        results[places[index]] = gate.refused(run, refusal.reason, where)
        if refusal.blames_setup and not found.own:
            wrong_setups.add(_setup(run))
    # A sheet's rows stand alone. A tool's results share the setup that was stated for them, and
    # under a wrong one only the lightest loads may beat the ceiling, so they fall together.
    for place, run in runs.items():
        if _setup(run) in wrong_setups:
            reason = "refused: it has the same setup as a result that cannot be true."
            results[place] = {"error": f"{placed[place][0]}: {reason}", "refused": True}
    return results


def _result(
    where: str,
    found: ToolResult,
    stated: Mapping[str, Any],
    load: Mapping[str, Any],
    context: Context,
) -> Measurement | Failure:
    if found.skipped:
        return {"error": f"{where}: left out, as {found.skipped}."}
    try:
        if found.startup:
            return _logged(found.startup, where, stated, context)
        fields = _own(found, stated, load) if found.own else _foreign(found, stated, load, context)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if not found.own and (mismatch := _mismatch(found, fields, context)):
        return {"error": f"{where}: left out, as {mismatch}."}
    return validated(Measurement, fields, where).identified()


def _logged(
    startup: Startup, where: str, stated: Mapping[str, Any], context: Context
) -> dict[str, Any]:
    """A start-up log's setup and memory. With no speed in it, it is no measurement."""
    fields, assumed = completed(stated, startup.setup, "the log", USUAL, context)
    setup = validated(ReplicaInputs, ReplicaInputs.among(fields))
    memory = startup.memory(setup.dp)
    row = setup.model_dump(exclude_unset=True) | memory
    row |= {"source": STARTUP_LOG, "note": "; ".join(assumed)}
    if failure := startup.failure or (not any(memory.values()) and "the log ends before its pool"):
        row["error"] = f"{where}: the engine did not start: {failure}."
    return row


def _own(found: ToolResult, stated: Mapping[str, Any], load: Mapping[str, Any]) -> dict[str, Any]:
    """A table in our own terms may mix setups, so the user's statements only fill its gaps."""
    has_load = found.fields.keys() & {"load", "concurrency", "rate"}
    fields = {**stated, **(_lengths(load) if has_load else load), **found.fields}
    if missing := [f"--{name}" for name in ("model", "hardware") if name not in fields]:
        raise InputError(f"Fill the empty cells, or give {' and '.join(missing)}.")
    return fields


def _foreign(
    found: ToolResult, stated: Mapping[str, Any], load: Mapping[str, Any], context: Context
) -> dict[str, Any]:
    usual = USUAL | ({"engine": "sglang"} if found.fields["source"] == "sglang-bench" else {})
    fields, assumed = completed(stated, found.fields, "the file", usual, context)
    for name in found.needs.keys() - stated.keys():
        raise InputError(f"{name}: {found.needs[name]}. Give --{name}.")
    if "load" not in fields:
        if "load" not in load:
            raise InputError("The file does not state the load: give --concurrency or --rate.")
        fields = {**load, **fields}
    fields = _lengths(load) | fields
    if found.request_tokens:
        fields |= _split(found.request_tokens, fields)
    if missing := [f"--{name.replace('_', '-')}" for name in LENGTHS if name not in fields]:
        raise InputError(f"The file does not state the lengths: give {' and '.join(missing)}.")
    notes = [*found.notes, *assumed]
    if found.replicas > 1:
        fields = per_replica(fields, found.replicas)
        notes.append(f"one of {found.replicas} servers that shared the load")
    return with_notes(fields, notes)


def _lengths(load: Mapping[str, Any]) -> dict[str, Any]:
    return {name: load[name] for name in LENGTHS if name in load}


def _split(tokens: float, fields: Mapping[str, Any]) -> dict[str, float]:
    """Either length gives the other, and the throughput of the answers alone."""
    prompt, answer = map(fields.get, LENGTHS)
    said = f"The file gives only the sum of a prompt and its answer, {tokens:,.6g} tokens"
    if not (prompt or answer):
        raise InputError(f"{said}: give --input-tokens or --output-tokens.")
    prompt, answer = prompt or tokens - (answer or 0), answer or tokens - (prompt or 0)
    if min(prompt, answer) < 1 or abs(prompt + answer - tokens) > SUM_SLACK * tokens:
        raise InputError(f"{said}, and --input-tokens and --output-tokens do not add up to that.")
    speed = answer * fields["requests_s"]
    return {"input_tokens": prompt, "output_tokens": answer, "output_tok_s": speed}


def _mismatch(found: ToolResult, fields: Mapping[str, Any], context: Context) -> str | None:
    """What the file says that rules out the model or the device named for it."""
    architecture = context.find_model(fields["model"]).architecture
    # A GGUF file has no vision tower, and may hold a tied table twice.
    fewest = params_text(architecture) * (1 - PARAMS_SLACK)
    table = architecture.vocab * architecture.hidden
    most = (params_total(architecture) + table) * (1 + PARAMS_SLACK)
    if found.params and not fewest <= found.params <= most:
        return (
            f"its model has {found.params / 1e9:.3g} billion parameters and {fields['model']} has "
            f"{params_text(architecture) / 1e9:.3g}. Import it with its own --model"
        )
    device = context.catalog.find(fields["hardware"])
    is_gpu = device.id in shipped_catalog().accelerators or "hardware" in found.fields
    if found.cpu_only and is_gpu and device.vendor != "CPU":
        return (
            f"it ran on the CPU ({found.cpu_only}), and not on {device.id}. Give --hardware the "
            "CPU's id, from `infercalc measure --probe --device cpu`"
        )
    if found.gpu_layers and found.gpu_layers <= architecture.layers:
        return (
            f"-ngl {found.gpu_layers:g} left part of it on the CPU. Run it with -ngl "
            f"{architecture.layers + 1} or more"
        )
    return None
