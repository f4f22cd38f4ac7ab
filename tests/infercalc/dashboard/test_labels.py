"""Messages use the page's labels and the devices' names, and leave the user's own text alone."""

import re

import pytest

from infercalc.dashboard.labels import in_page_words
from infercalc.dashboard.visitor import Visitor, serving


def on(page, message):
    with serving(Visitor(trusted=False, page=page)):
        return in_page_words(message)


@pytest.mark.parametrize(
    ("page", "message", "shown"),
    [
        ("Size", "rate: give rate or concurrency.", "Requests/s: give rate or “Users at once”."),
        (
            "Plan",
            "tpot_ms: too low. hardware: none.",
            "TPOT target: too low. Hardware to try: none.",
        ),
        ("Size", "Choose from: mi300x, l40s.", "Choose from: Instinct MI300X, L40S."),
        ("Size", "It fits with kv_dtype fp8.", "It fits with “KV cache” fp8."),
        ("Measure", "r.csv: give --hardware or --rate.", "r.csv: give “Device” or “Requests/s”."),
        (
            "Measure",
            "assumed: --tp 1 --weight-dtype bf16",
            "assumed: “Tensor parallelism” 1, “Weight format” bf16",
        ),
        ("Catalog", "bandwidth_gb_s is 3.", "“Bandwidth, GB/s” is 3."),
    ],
)
def test_flags_keys_and_ids_become_labels_and_names(page, message, shown):
    assert on(page, message) == shown


@pytest.mark.parametrize(
    "message",
    [
        "'l40s. tpot_ms' is not known, and the model's config doesn't say.",
        "acme/l40s, l40s/input_tokens, l40s.json and my-l40s are models, as is layers=4,tp=2.",
        "Run `infercalc plan --hardware l40s`. SGLang needs --enable-metrics.",
        "The file needs a column input_tokens.",
        "command: --max-model-len has no value.",
    ],
)
def test_quotations_commands_names_and_columns_stay(message):
    assert on("Size", message) == message


@pytest.mark.parametrize(
    ("title", "link"),
    [
        ("Size", {"hardware": "rtx-4090", "model": "Qwen/Qwen3-32B"}),
        ("Size", {"hardware": "a100"}),
        ("Size", {"accept_length": "9", "draft_tokens": "2"}),
        ("Plan", {"plan.rate": "5", "plan.hardware": "rtx-4090"}),
        ("Plan", {"plan.rate": "5", "plan.tpot_ms": "-1"}),
        ("Compare", {"with_hardware": "a30,mi300x", "with_prefix_share": "7"}),
        ("Compare", {"with_hardware": "rtx-4090,mi300x"}),
    ],
    ids=str,
)
def test_no_page_speaks_of_a_flag_a_key_or_an_id(app, title, link):
    page = app(title, link)
    said = page.answer + page.words("ic-notice")
    assert said.strip()
    assert not re.findall(r"--[a-z]+|[a-z]+_[a-z]+|rtx-4090|mi300x|a100-sxm", said)
