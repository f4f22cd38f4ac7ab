"""The best precision at which a model fits a device under a load."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from infercalc_calc.engines import engines, find_engine
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.estimate.predict import memory_columns
from infercalc_calc.estimate.scenario import Scenario, deploy_under_load
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.model.layout import tensor_degrees
from infercalc_calc.model.model import Model
from infercalc_calc.model.sizes import weight_bytes
from infercalc_intake.errors import InputError

NARROWER = ("fp8", "int8", "q8_0", "q6_k", "q5_k_m", "int4", "q4_k_m")
"""From the most faithful down. Below four bits, quality falls too far to offer."""

WIDEST = 1.25  # of the checkpoint's bytes: a wider format would restore nothing
ON_DEVICE = 0.7  # of the weights at least: an encoder or an input table may stay off it
FEW_SEQUENCES = 32  # a limit that starts where an engine's default needs too much memory


def best_fit(asked: EstimateInputs, context: Context) -> Scenario | None:
    """`asked` in the first format that fits and whose requests lie within the model's context."""
    model, memory = (
        context.find_model(asked.model),
        context.catalog.find(asked.hardware).memory_bytes,
    )
    if asked.tp not in tensor_degrees(model.architecture, asked.tp):
        asked = asked.model_copy(update={"tp": 1, "pp": asked.tp * asked.pp})
    for name, size in _formats(asked, model, context):
        if ON_DEVICE * size > memory * asked.tp * asked.pp * asked.dp:
            continue
        for limit in dict.fromkeys([asked.max_num_seqs, asked.max_num_seqs or FEW_SEQUENCES]):
            inputs = asked.model_copy(update={"weight_dtype": name, "max_num_seqs": limit})
            with suppress(InputError):  # such as images for a model that takes none
                if _fits(scenario := deploy_under_load(inputs, context)):
                    return scenario
    return None


def _formats(asked: EstimateInputs, model: Model, context: Context) -> Iterator[tuple[Any, float]]:
    """The checkpoint's own, then the narrower ones of the first engine that runs on the device."""
    own = weight_bytes(model.architecture, model.precision)
    if asked.weight_dtype:
        yield asked.weight_dtype, 0
        return
    yield None, own
    accelerator = context.catalog.find(asked.hardware)
    usual = next(each for each in engines().values() if each.runs_on(accelerator))
    engine = find_engine(asked.engine) if asked.engine else usual
    for name in NARROWER:
        size = weight_bytes(model.architecture, model.weight_precision(name))
        is_last_resort = name == NARROWER[-1] and not asked.engine
        if size <= WIDEST * own and (is_last_resort or engine.serves_format(name)):
            yield name, size


def _fits(scenario: Scenario) -> bool:
    priced, load, _ = scenario
    length = load.input_tokens + load.output_tokens
    longest = priced.setup.max_model_len or length
    if not length <= longest <= (priced.deployment.model.max_context or longest):
        return False
    return bool(memory_columns(priced.predictor, load)["fits"]) and not priced.cannot_start
