"""Against counts that were taken from transformers, and what vLLM printed on loading."""

import csv
import statistics

import pytest

from infercalc_calc.model import sizes
from infercalc_calc.model.load import load_model


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("source", ["preset", "file"])
def test_every_reference_model_is_exact_and_raises_no_alarm(reference, kv, source):
    for row in rows(reference / "models.csv"):
        model = load_model(row["model"] if source == "preset" else reference / row["file"])
        shape = model.architecture
        found = {
            "params_total": sizes.params_total(shape),
            "params_text": sizes.params_text(shape),
            "kv_bytes_1024": kv(model, 1024),
            "kv_bytes_32768": kv(model, 32768),
            "state_bytes": 2 * sum(n * s.values for n, b in shape.blocks for s in b.states),
        }
        assert found == {key: int(row[key]) for key in found}, row["model"]
        assert not model.warnings, row["model"]


def test_presets_keep_their_checkpoints_precision(reference):
    for row in rows(reference / "models.csv"):
        assert load_model(row["model"]).precision == load_model(reference / row["file"]).precision


def test_weight_bytes_are_what_vllm_loaded(reference):
    errors = []
    for row in rows(reference / "engine_memory.csv"):
        if row["weights_gib_per_gpu"]:
            model = load_model(row["model"])
            precision = model.weight_precision(row["weight_dtype"])
            loaded = float(row["weights_gib_per_gpu"]) * int(row["tp"]) * int(row["pp"]) * 2**30
            errors.append(abs(sizes.weight_bytes(model.architecture, precision) / loaded - 1))
    assert statistics.median(errors) <= 0.01
