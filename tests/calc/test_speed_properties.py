"""What must hold of every prediction, whatever the model, device, engine and load."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import infercalc
from calc.coefficients import slower
from calc.engines import engines
from calc.layout import expert_degrees, tensor_degrees
from calc.model.load import load_model
from calc.model.presets import preset_ids
from calc.prepared import prepare
from calc.replica import replica
from calc.scenario import Setup
from calc.step import step
from calc.work import Batch
from hardware.catalog import shipped_catalog
from infercalc.api.context import make_context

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
    prepared = prepare(Setup(**setup), make_context())
    device, c = prepared.deployment.accelerator, prepared.case.coefficients
    better = device.model_copy(update={k: 1.3 * v for k in fields if (v := getattr(device, k))})
    faster = replica(replace(prepared.deployment, accelerator=better))
    assert step(faster, c, batch).seconds <= step(prepared.case.replica, c, batch).seconds


@given(setups(), batches)
def test_a_step_is_the_sum_of_its_causes_and_scales_with_its_costs(setup, batch):
    case = prepare(Setup(**setup), make_context()).case
    found = step(case.replica, case.coefficients, batch)
    parts = found.breakdown()
    assert min(parts.values()) >= 0
    assert sum(parts.values()) == pytest.approx(found.seconds)
    assert 1 < step(case.replica, slower(case.coefficients, 2), batch).seconds / found.seconds <= 4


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
