"""What must hold of every prediction, whatever the model, device, engine and load."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import infercalc
from infercalc.api.context import make_context
from infercalc_calc.engines import engines
from infercalc_calc.estimate.deploy import deploy
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.model.layout import expert_degrees, tensor_degrees
from infercalc_calc.model.load import load_model
from infercalc_calc.model.presets import preset_ids
from infercalc_calc.serving.closed import closed_loop
from infercalc_calc.serving.open import OpenLoop
from infercalc_calc.serving.station import station
from infercalc_calc.step.work import Batch
from infercalc_calc.traffic.workload import Load, Workload
from infercalc_hardware.catalog import shipped_catalog

RATES = ("fp32_tflops", "fp16_tflops", "bf16_tflops", "fp8_tflops", "int8_tops", "fp4_tflops")
DEVICES = tuple(shipped_catalog().accelerators)
BIG = ["h100-sxm", "h200-sxm", "b200", "mi300x", "m3-ultra", "gaudi3", "a100-sxm-80gb", "h20"]


@st.composite
def setups(draw, devices=DEVICES):
    model = draw(st.sampled_from(preset_ids()))
    architecture = load_model(model).architecture
    tp = draw(st.sampled_from(tensor_degrees(architecture, 16)))
    dp = draw(st.sampled_from([1, 1, 2]))
    return {
        "model": model,
        "hardware": draw(st.sampled_from(devices)),
        "engine": draw(st.sampled_from(list(engines()))),
        "weight_dtype": draw(st.sampled_from(["bf16", "fp8", "int4", "nvfp4", "q4_k_m"])),
        "tp": tp,
        "dp": dp,
        "pp": draw(st.sampled_from([1, 1, 2])),
        "ep": draw(st.sampled_from(expert_degrees(architecture, tp * dp))),
        "draft_tokens": draw(st.sampled_from([0, 0, 3])),
    }


batches = st.tuples(st.floats(1, 512), st.floats(1, 1e5), st.sampled_from([0, 100, 8192])).map(
    lambda sizes: Batch(*sizes, prefill_context=1000)
)


def grid(setup, **axes):
    frame = infercalc.sweep(**setup, **axes).dropna(subset="tpot_ms")
    assume(len(frame))
    return frame


def wide_grid(setup):
    return grid(
        setup,
        load=["static", "closed", "saturated"],
        concurrency=[1, 3, 40, 3000],
        input_tokens=[1, 200, 30_000],
        output_tokens=[1, 2, 50, 4000],
    )


@given(setups())
def test_no_prediction_beats_the_ceiling(setup):
    frame = wide_grid(setup)
    assert (frame["output_tok_s"] <= frame["ceiling_tok_s"]).all()
    assert frame["mbu"].between(0, 1).all()
    assert frame["decode_step_mbu"].between(0, 1).all()
    assert frame["mfu"].between(0, 1).all()


@given(setups())
def test_ranges_hold_their_predictions(setup):
    frame = wide_grid(setup)
    for name in ("ttft_ms", "tpot_ms", "output_tok_s"):
        assert (frame[f"{name}_low"] > 0).all()
        assert (frame[f"{name}_low"] <= frame[name]).all()
        assert (frame[name] <= frame[f"{name}_high"]).all()


@given(setups())
def test_closed_loops_obey_littles_law(setup):
    frame = wide_grid(setup).query("load == 'closed'")
    in_flight = frame["requests_s"] * frame["latency_ms"] / 1000
    assert in_flight.tolist() == pytest.approx(frame["concurrency"].tolist())


@given(
    setups(), batches, st.sampled_from([("bandwidth_gb_s",), RATES, ("link_gb_s_per_direction",)])
)
def test_a_better_device_never_slows_a_step(setup, batch, fields):
    priced = deploy(ReplicaInputs(**setup), make_context())
    device, c = priced.deployment.accelerator, priced.predictor.station.coefficients
    better = device.model_copy(update={k: 1.3 * v for k in fields if (v := getattr(device, k))})
    faster = station(replace(priced.deployment, accelerator=better), c)
    assert faster.step(batch).seconds <= priced.predictor.station.step(batch).seconds


@given(setups(), batches)
def test_a_step_is_the_sum_of_its_causes_and_scales_with_its_costs(setup, batch):
    predictor = deploy(ReplicaInputs(**setup), make_context()).predictor
    found = predictor.station.step(batch)
    for parts in map(found.breakdown, (False, True)):
        assert min(parts.values()) >= 0
        assert sum(parts.values()) == pytest.approx(found.seconds)
    assert 1 < predictor.station.slower(2).step(batch).seconds / found.seconds <= 4


@given(
    setups(BIG),
    st.sampled_from(["static", "closed"]),
    st.sampled_from(["concurrency", "input_tokens", "output_tokens"]),
)
def test_no_cliffs_but_at_a_limit(setup, load, axis):
    """A step of 3% in the load moves no figure by more than its square."""
    values = np.unique(np.geomspace(40, 4000, 160).astype(int))
    frame = grid(setup, **{"load": load, "concurrency": 8, axis: values})
    frame = frame[frame["running"] == frame["concurrency"]]
    moved = np.diff(np.log(frame[axis].to_numpy(float)))
    for name in ("ttft_ms", "tpot_ms", "output_tok_s"):
        assert (np.abs(np.diff(np.log(frame[name]))) <= 2.5 * moved + 0.02).all(), name


@given(setups(BIG))
def test_more_users_never_get_quicker_tokens(setup):
    frame = grid(setup, concurrency=[1, 2, 4, 8, 32, 128, 512, 2048])
    assert (np.diff(frame["decode_step_ms"]) >= -1e-9).all()
    assert (np.diff(frame["latency_ms"]) >= -1e-6).all()


LOADS = st.fixed_dictionaries(
    {
        "input_tokens": st.sampled_from([128, 1000, 8000]),
        "output_tokens": st.sampled_from([30, 256, 4000]),
        "input_cv": st.sampled_from([0, 0.9]),
        "output_cv": st.sampled_from([0, 0.7, 2]),
        "arrival_cv": st.sampled_from([0, 1, 2]),
    }
)


@given(setups(BIG), LOADS)
def test_a_higher_rate_never_lowers_a_latency(setup, load):
    """To within 2%, by which reading between the sizes of a batch can dip."""
    frame = grid(setup, **load, rate=np.geomspace(1e-3, 1e3, 60))
    for name in (
        "ttft_ms",
        "tpot_ms",
        "latency_ms",
        "ttft_p99_ms",
        "tpot_p95_ms",
        "latency_p95_ms",
    ):
        values = frame[name].fillna(np.inf).to_numpy()
        assert (values >= 0.98 * np.maximum.accumulate(values)).all(), name


@given(setups(BIG), LOADS)
def test_no_range_at_a_rate_passes_the_ceiling(setup, load):
    frame = grid(setup, **load, rate=np.geomspace(1e-3, 1e3, 20))
    assert (frame["output_tok_s_high"] <= frame["ceiling_tok_s"]).all()
    assert (frame["output_tok_s"] <= frame["output_tok_s_high"] * (1 + 1e-9)).all()


@given(setups(BIG), LOADS)
def test_an_idle_replicas_ttft_is_about_its_prefill(setup, load):
    lengths = {name: load[name] for name in ("input_tokens", "output_tokens")}
    idle = grid(setup, **load | {"input_cv": 0}, rate=1e-6)["ttft_ms"][0]
    prefill = grid(setup, **lengths, load="static")["ttft_ms"][0]
    assert 0.95 * prefill <= idle <= 1.1 * prefill + 100  # the front end takes under 100 ms


@given(setups(BIG), st.sampled_from([1, 16, 256]), st.sampled_from([None, 512]))
def test_a_longer_prompt_never_lowers_ttft(setup, users, requests):
    frame = grid(
        setup, concurrency=users, requests=requests, input_tokens=np.geomspace(32, 32_000, 40)
    )
    assert (frame["ttft_ms"] >= 0.98 * frame["ttft_ms"].cummax()).all()


@given(setups(BIG), LOADS, st.sampled_from([1, 16, 256]), st.floats(0.05, 0.9))
def test_a_faster_device_is_never_slower(setup, load, users, utilisation):
    slow = deploy(ReplicaInputs(**setup), make_context()).predictor.station
    device = slow.step_model.device
    quicker = {
        name: 1.4 * getattr(device, name) for name in ("bandwidth", "matrix_flops", "wide_flops")
    }
    fast = slow._replace(step_model=slow.step_model._replace(device=device._replace(**quicker)))
    closed = Workload(Load.CLOSED, users, 0, **load)
    assert closed_loop(fast, closed).throughput >= 0.999 * closed_loop(slow, closed).throughput
    assert closed_loop(fast, closed).ttft <= 1.001 * closed_loop(slow, closed).ttft
    arriving = closed._replace(load=Load.OPEN, rate=utilisation * OpenLoop(slow, closed).capacity)
    before, after = (np.array(OpenLoop(each, arriving).tails([50, 95])) for each in (slow, fast))
    assert (after <= 1.02 * before).all()
