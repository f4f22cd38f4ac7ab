"""From a replica's inputs to its deployment, and from that to its price and its predictor."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

from infercalc_calc.engines import find_engine, usual_engine
from infercalc_calc.engines.deployment import Deployment, Settings
from infercalc_calc.engines.release import find_release
from infercalc_calc.estimate.additions import adapters_of, drafting_of, images_of
from infercalc_calc.estimate.predict import Predictor
from infercalc_calc.estimate.price import Fleet, Price, price
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.memory.startup import cannot_prefill, cannot_start, with_slots_that_fit
from infercalc_calc.model.layout import Layout, check_layout
from infercalc_calc.model.load import load_model
from infercalc_calc.model.model import Model
from infercalc_calc.profile.stored import Basis, Profile
from infercalc_calc.profile.traits import mechanisms
from infercalc_calc.serving.station import station, with_prefill_pool
from infercalc_hardware.catalog import Catalog
from infercalc_intake.errors import InputError

_SETTINGS = {each.name for each in fields(Settings)} & ReplicaInputs.model_fields.keys()


@dataclass(frozen=True)
class Context:
    """What names are looked up in, and predictions made with."""

    catalog: Catalog
    profile: Profile
    find_model: Callable[[str], Model] = load_model


@dataclass(frozen=True)
class PricedDeployment:
    setup: ReplicaInputs
    deployment: Deployment
    price: Price
    basis: Basis
    mechanisms: list[str]
    unbacked: list[str]  # those of them that no measurement covers
    predictor: Predictor
    prefill: Deployment | None = None  # with separate pools; `deployment` then only decodes

    @cached_property
    def cannot_start(self) -> str | None:
        own = cannot_start(self.deployment)
        return own or cannot_prefill(self.prefill) if self.prefill else own

    def fleet(self, replicas: int) -> Fleet:
        return Fleet(replicas, self.setup.devices, self.price)


def deployment_of(setup: ReplicaInputs, context: Context) -> Deployment:
    """Look up the names, check the layout, and fill in the engine's defaults."""
    model, accelerator = context.find_model(setup.model), context.catalog.find(setup.hardware)
    model.check_understood()
    layout = Layout(setup.tp, setup.pp, setup.ep, setup.dp, setup.cp)
    check_layout(model.architecture, layout)
    precision = model.weight_precision(setup.weight_dtype)
    formats = precision.name, model.kv_format(setup.kv_dtype).name
    is_today = not (setup.engine_version or setup.date)
    engine = (
        find_engine(setup.engine)
        if setup.engine
        else usual_engine(accelerator, *formats, is_today=is_today)
    )
    year = int(setup.date[:4]) + (int(setup.date[5:]) - 0.5) / 12 if setup.date else None
    release = find_release(engine, setup.engine_version, year)
    given = {name: value for name in _SETTINGS if (value := getattr(setup, name)) is not None}
    deployment = Deployment(
        model=model,
        precision=engine.as_loaded(model, precision),
        kv_format=model.kv_format(setup.kv_dtype or engine.usual_cache, precision),
        accelerator=accelerator,
        layout=layout,
        release=release,
        settings=engine.defaults(release, accelerator),
        **drafting_of(setup, model, context.find_model),
        role="decode" if setup.prefill_workers else "both",
        adapters=adapters_of(setup, engine),
        images=images_of(setup, model),
    )
    return with_slots_that_fit(deployment.with_settings(**given))


def deploy(
    setup: ReplicaInputs, context: Context, is_open: bool = False, cached: bool = False
) -> PricedDeployment:
    """`is_open` and `cached` say whether the load has random arrivals, and a shared prefix."""
    deployment = deployment_of(setup, context)
    profile, devices = context.profile, setup.devices
    rate = price(setup, context.catalog, devices)
    filled = Fleet(1, devices, rate).filled()
    used = mechanisms(deployment, is_open, cached)
    basis = profile.basis(deployment, used)
    served, prefill = station(deployment, profile.coefficients(deployment)), None
    if setup.prefill_workers:
        prefill = _prefill_deployment(setup, context)
        served = with_prefill_pool(
            served, deployment, prefill, (setup.prefill_workers, setup.decode_workers or 1)
        )
    predictor = Predictor(
        station=served.with_loading((setup.kv_load_us or 0) / 1e6),
        ranges=profile.ranges_for(basis),
        usd_per_hour=filled.usd_per_hour / filled.replicas
        if rate.usd_per_device_hour
        else math.nan,
        max_model_len=deployment.settings.max_model_len or 0,
    )
    return PricedDeployment(
        setup, deployment, rate, basis, used, profile.unbacked(deployment, used), predictor, prefill
    )


def _prefill_deployment(setup: ReplicaInputs, context: Context) -> Deployment:
    try:
        return replace(
            deployment_of(setup.model_copy(update=setup.prefill_layout), context), role="prefill"
        )
    except InputError as error:  # only its layout is new
        raise InputError(f"prefill_{error}") from None
