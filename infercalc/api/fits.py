"""The presets that one card or host can serve."""

from typing import Any, Unpack, cast

from infercalc.api.context import make_context
from infercalc.api.estimate import estimates_of
from infercalc.arguments import EstimateArguments, File
from infercalc.results.estimate import Estimate
from infercalc_calc.engines import find_engine
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.estimate.fitting import best_fit
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.model.presets import preset_ids
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated


def fits(
    hardware: str,
    *,
    profile: File | None = None,
    catalog: File | None = None,
    **scenario: Unpack[EstimateArguments],
) -> list[Estimate]:
    """An estimate of each preset that fits, at the best precision that does; the largest first.

    `scenario` takes the flags of `infercalc estimate`: `concurrency=8` asks for room for eight
    users, and `tp=8` for a host of eight devices.
    """
    inputs = {**scenario, "hardware": hardware}
    return cast(list[Estimate], fits_in(make_context(profile, catalog), inputs))


def fits_in(context: Context, inputs: dict[str, Any]) -> list[dict[str, Any]]:
    """`fits`, for callers that hold a context."""
    given = {name: value for name, value in inputs.items() if value is not None}
    if "model" in given:
        raise InputError("model: fits tries every preset. For one model, use estimate.")
    models = sorted(preset_ids(), key=lambda name: -context.find_model(name).architecture.params())
    asked = validated(EstimateInputs, given | {"model": models[0]})
    _check_names(asked, context)
    found = (best_fit(asked.model_copy(update={"model": name}), context) for name in models)
    return estimates_of([each for each in found if each], context)


def _check_names(asked: EstimateInputs, context: Context) -> None:
    """A mistake must not read as a device on which nothing fits."""
    model = context.find_model(asked.model)
    model.weight_precision(asked.weight_dtype)
    model.kv_format(asked.kv_dtype)
    context.catalog.offers(asked.hardware, asked.provider, asked.price_kind)
    if asked.engine:
        find_engine(asked.engine)
