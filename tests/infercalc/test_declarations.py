"""What is written out for editors agrees with what the functions really take and give."""

import runpy
import typing
from pathlib import Path

import pytest
from pydantic import TypeAdapter

import infercalc
from infercalc import arguments
from infercalc.results import estimate, others, plan
from infercalc_calc.inputs.estimate import CompareInputs, EstimateInputs
from infercalc_calc.inputs.plan import PlanInputs, PlanOptions
from infercalc_measure.audit.settings import Goals, RequestHints, Watch
from infercalc_measure.decode.settings import Sweep
from infercalc_measure.loadtest.schedule import Loads
from infercalc_measure.stated import Stated

DOCS = Path(__file__).parents[2] / "docs"
MODEL = "meta-llama/Llama-3.1-8B-Instruct"
RUN = {"model": MODEL, "hardware": "l40s", "concurrency": 4, "input_tokens": 512}
RUN |= {"output_tokens": 128, "tpot_ms": 30}


@pytest.mark.parametrize(
    ("typed", "groups", "positional"),
    [
        (arguments.EstimateArguments, [EstimateInputs], {"model", "hardware"}),
        (arguments.CompareArguments, [CompareInputs], {"model", "hardware"}),
        (arguments.PlanArguments, [PlanInputs, PlanOptions], {"model"}),
        (arguments.MeasureArguments, [Sweep], {"model"}),
        (arguments.AuditArguments, [Stated, Watch, Goals, RequestHints], set()),
        (arguments.StatedArguments, [Stated], set()),
        (arguments.LoadTestArguments, [Stated, Loads], set()),
    ],
)
def test_typed_arguments_are_the_declared_inputs(typed, groups, positional):
    declared = {name for group in groups for name in group.model_fields}
    assert typed.__annotations__.keys() == declared - positional


@pytest.mark.parametrize(
    ("typed", "ask"),
    [
        (estimate.Estimate, lambda: [infercalc.estimate(MODEL, "l40s", rate=1)]),
        (estimate.Estimate, lambda: [infercalc.estimate("Qwen/Qwen3-32B", "rtx-4090")]),
        (plan.Plan, lambda: infercalc.plan(MODEL, hardware="l40s", users=50, replay=True)),
        (plan.Plan, lambda: infercalc.plan(MODEL, hardware="h20", devices=8)),
        (others.ComparisonRow, lambda: infercalc.compare(MODEL, "l40s", with_engine="sglang")),
        (others.ModelSizes, lambda: [infercalc.model(MODEL)]),
        (others.Validation, lambda: [infercalc.validate([RUN])]),
        (others.Calibration, lambda: [infercalc.calibrate([RUN])]),
    ],
)
def test_results_have_their_declared_keys_and_types(typed, ask):
    types = typing.get_type_hints(typed)
    for result in ask():
        assert typed.__required_keys__ <= result.keys() <= types.keys()
        for name, value in result.items():
            if name != "rows":
                TypeAdapter(types[name]).validate_python(value, strict=True)


def test_the_page_of_keys_is_that_of_the_declarations():
    page = runpy.run_path(str(DOCS / "write_keys.py"))["page"]()
    assert (DOCS / "keys.md").read_text("utf-8") == page, "run python docs/write_keys.py"
    for key in {*estimate.Estimate.__annotations__, *plan.Plan.__annotations__}:
        assert f"`{key}`" in page


def test_dir_lists_the_functions():
    assert {"estimate", "plan", "sweep", "import_files"} <= set(dir(infercalc))
