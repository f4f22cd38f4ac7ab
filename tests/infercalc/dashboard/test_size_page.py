"""Size without a browser: a pasted command, what is added to a replica, and what fits a card."""

import json
import shlex

import pytest

import infercalc
from infercalc.dashboard import state
from infercalc.formatting import gib, number
from infercalc_calc.inputs.estimate import EstimateInputs

LLAMA, QWEN = "meta-llama/Llama-3.1-8B-Instruct", "Qwen/Qwen3-32B"
KEY = "sk-0123456789"


def all_shown(page):
    values = [each.value for each in (*page.fields, *page.test.code)]
    return " ".join(map(str, [*page.markup, *values, page.scenario, page.test.query_params]))


@pytest.mark.parametrize("label", ["Command", "Model"])
def test_a_pasted_command_sets_the_replica_and_its_key_goes_nowhere(app, label):
    line = f"HF_TOKEN={KEY} vllm serve {QWEN} -tp 2 --api-key {KEY} --kv-cache-dtype fp8"
    page = app("Size", {"pp": "2", "adapters": "3", "concurrency": "8", "input_tokens": "500"})
    if label == "Model":  # AppTest cannot type a new option
        state.act(page.guest, lambda: page.guest.bindings["model"].apply(line))
        page.run()
    else:
        page.type(label, line)
    result = infercalc.estimate(hardware="h100-sxm", command=line, concurrency=8, input_tokens=500)
    assert f"{QWEN} on 2 × H100 SXM fits" in page.answer
    assert number(result["output_tok_s"]) in page.words("ic-cards")
    assert KEY not in all_shown(page)
    assert LLAMA in page.press("Undo").answer


@pytest.mark.parametrize(
    "line",
    [
        f"curl -H 'Authorization: Bearer {KEY}' localhost",
        f"vllm serve {QWEN} --api-key '{KEY}",
        f"vllm serve {QWEN} --api-key {KEY} --gpu-memory-utilization 7",
    ],
)
def test_a_command_that_is_refused_changes_nothing_and_is_not_kept(app, line):
    page = app("Size")
    before = page.answer
    assert page.type("Command", line).errors
    assert page.answer == before
    assert KEY not in all_shown(page)


def test_a_path_in_a_command_is_read_only_for_the_operator(app, tmp_path):
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
    config = {"model_type": "llama", "num_hidden_layers": 8, **sizes}
    (tmp_path / "config.json").write_text(json.dumps(config))
    line = f"vllm serve {tmp_path} --max-model-len 2048"
    assert str(tmp_path) in app("Size").type("Command", line).answer
    shared = app("Size", trusted=False).type("Command", line)
    assert "cannot be read here" in shared.told
    assert LLAMA in shared.answer
    draft = json.dumps(
        {"method": "draft_model", "model": str(tmp_path), "num_speculative_tokens": 2}
    )
    shared.type("Command", f"vllm serve {LLAMA} --speculative-config '{draft}'")
    assert "paths are not read here" in shared.errors


@pytest.mark.parametrize(("load", "unused"), [({}, 5), ({"rate": "2"}, 1)])
def test_every_input_in_force_has_a_field(app, load, unused):
    without = EstimateInputs.model_fields.keys() - app("Size", load).unfold().guest.bindings.keys()
    assert len(without) == unused
    page = app("Size", dict.fromkeys(without - {"rate"}, "nonsense") | load)
    assert page.answer


@pytest.mark.parametrize(
    "given",
    [
        {"adapters": "32", "max_loras": "16", "max_lora_rank": "64"},
        {"model": "Qwen/Qwen2.5-VL-7B-Instruct", "images": "2", "image_size": "1920x1080"},
        {"model": QWEN, "draft_tokens": "3", "draft_model": "Qwen/Qwen3-0.6B", "tp": "2"},
        {"draft_tokens": "3", "draft_kind": "eagle", "accept_length": "2.5"},
        {"prefill_workers": "2", "decode_workers": "3"},
        {"requests": "40"},
    ],
    ids=str,
)
def test_what_is_added_to_a_replica_gives_the_apis_figures(app, given):
    given = {"model": LLAMA, "hardware": "h100-sxm", "concurrency": "8"} | given
    page, result = app("Size", given), infercalc.estimate(**given)
    assert number(result["output_tok_s"]) in page.words("ic-cards")
    assert not page.errors
    if "adapters" in given:
        assert gib(result["adapter_bytes_per_device"]) in page.words("ic-legend")


def test_what_fits_a_card_is_the_commands_list_and_a_row_opens_as_it_stands(app, cli):
    given = {"hardware": "rtx-4090", "concurrency": "4", "engine": "sglang", "view.size": "fits"}
    page = app("Size", given)
    rows = cli(*shlex.split(page.command)[1:], "--json").json()
    assert list(page.table("model")["model"]) == [row["model"] for row in rows]
    assert "--engine" not in page.command  # it has no field here
    state.act(page.guest, lambda: page.guest.bindings["fits"].apply(0))  # AppTest cannot tick
    assert number(rows[0]["output_tok_s"]) in page.run().words("ic-cards")
    assert "No preset fits" in app("Size", given | {"concurrency": "1000000"}).answer
