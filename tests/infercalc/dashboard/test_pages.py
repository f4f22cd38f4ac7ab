"""Each page's states, without a browser. The `app` fixture fails on any exception."""

import json
import random
import shlex
from urllib.parse import parse_qsl

import pytest

import infercalc
from infercalc.dashboard import frame, measuring
from infercalc.dashboard.labels import in_page_words
from infercalc.dashboard.visitor import serving

LLAMA, LARGE = "meta-llama/Llama-3.1-8B-Instruct", "meta-llama/Llama-3.1-70B-Instruct"
SMALL_PLAN = {"plan.rate": "20", "plan.tpot_ms": "50", "plan.hardware": "h100-sxm,l40s"}
CONFIG = json.dumps(
    {
        "model_type": "llama",
        "hidden_size": 1024,
        "intermediate_size": 4096,
        "num_hidden_layers": 8,
        "num_attention_heads": 16,
        "vocab_size": 32000,
    }
).encode()


@pytest.mark.parametrize("title", frame.VIEWS)
def test_each_page_opens_answered_with_a_command_that_runs(app, cli, title):
    page = app(title)
    assert any(character.isdigit() for character in page.answer)
    assert not page.errors
    assert cli(*shlex.split(page.command)[1:], "--json").code == 0


@pytest.mark.parametrize(
    ("title", "link", "says"),
    [
        ("Size", {"concurrency": "-3"}, "Users at once: "),
        ("Size", {"tp": "3"}, "Use one of: 1, 2, 4"),
        ("Size", {"hardware": "a100"}, "ambiguous"),
        ("Size", {"model": "no such thing"}, "not a preset"),
        ("Size", {"load": "sideways"}, "Choose from"),
        ("Plan", {"plan.rate": "fast"}, "Requests/s, whole fleet: "),
        ("Plan", {"plan.rate": "1", "plan.hardware": "h100-sxm,nope"}, "'nope' is not known"),
        ("Compare", {"with_engine": "steam"}, "'steam' is not known"),
        ("Measure", {"only.hardware": "nope"}, "'nope' is not known"),
        ("Catalog", {"price_kind": "free"}, "'free' is not known"),
    ],
)
def test_a_bad_link_gets_a_message(app, title, link, says):
    assert says in app(title, link).errors


@pytest.mark.parametrize("title", ["Size", "Plan", "Compare"])
def test_no_value_in_a_link_raises(app, title):
    values = ["0", "1", "2", "0.5", "-1", "64", "1e9", "1e-9", "nan", "8k", "x", ",", "true"]
    prefix = "plan." if title == "Plan" else ""
    names = sorted(name for name in frame.NAMES if name.rpartition(".")[0] == prefix[:-1])
    draw = random.Random(7)
    for _ in range(8):
        changes = {name: draw.choice(values) for name in draw.sample(names, 2)}
        page = app(title, SMALL_PLAN | changes)
        assert page.answer or page.errors, changes


@pytest.mark.parametrize(
    "link",
    [
        {"load": "saturated"},
        {"load": "static"},
        {"rate": "4", "percentile": "99.5"},
        {"rate": "900"},
        {"concurrency": "100000"},
        {"input_tokens": "1", "output_tokens": "1"},
        {"input_tokens": "10000000", "max_model_len": "20000000"},
        {"hardware": "a30"},
        {"draft_tokens": "4"},
        {"model": "layers=4,hidden=512,heads=8"},
    ],
    ids=str,
)
def test_size_answers_every_kind_of_scenario(app, cli, link):
    page = app("Size", link)
    verdict = cli(*shlex.split(page.command)[1:], "--json").json()["verdict"]
    with serving(page.guest):
        assert page.answer.strip() == in_page_words(verdict)


def test_a_model_that_does_not_fit_is_offered_a_remedy(app):
    page = app("Size", {"model": LARGE})
    assert "does not fit" in page.answer
    assert "TPOT" not in page.words("ic-cards")
    assert "2 × H100 SXM fits" in page.press("Use TP 2").answer


def test_a_device_without_a_price_never_costs_nothing(app):
    cards = app("Size", {"hardware": "a30"}).words("ic-cards")
    assert "no price" in cards
    assert "$" not in cards


@pytest.mark.parametrize(
    ("link", "says"),
    [
        ({"hardware": "a30"}, "add one below"),
        ({"hardware": "t4", "provider": "runpod"}, "Its kinds are: on-demand"),
    ],
)
def test_catalog_says_how_to_get_a_missing_price(app, link, says):
    assert says in app("Catalog", link).answer


@pytest.mark.parametrize(
    ("title", "query", "says"),
    [
        ("Size", "model=Qwen/Qwen3-32B&hardware=h200-sxm&tp=2", "Qwen3-32B on 2 × H200 SXM fits"),
        ("Plan", "plan.rate=20&plan.hardware=h100-sxm,l40s", "plan on"),
        ("Plan", "plan.use_case=chat&plan.rate=20&plan.hardware=h100-sxm,l40s", "plan on"),
        ("Measure", "view.runs=own", "no measurements yet"),
    ],
)
def test_the_manuals_links_open(app, title, query, says):
    assert says in app(title, dict(parse_qsl(query))).answer


def test_an_uploaded_config_is_sized_and_its_name_stays_text(app):
    page = app("Size", trusted=False).upload("Model config", "<i>$a b$.json", CONFIG)
    assert page.answer.strip().startswith("<i>$a b$.json on 1 × H100 SXM fits")
    assert not any("<i>$" in body for body in page.markup)
    assert "--model '<i>$a b$.json'" in page.command
    assert "this browser does not have" in app("Size", page.scenario, trusted=False).errors


@pytest.mark.parametrize("label", ["Model config", "Scenario", "Profile"])
def test_a_wrong_file_gets_a_message_in_place_of_the_answer(app, label):
    page = app("Plan", SMALL_PLAN)
    before = page.answer
    assert page.upload(label, "wrong.json", b'{"a": [1,').errors
    assert not page.answer
    assert page.press("Go on without it").answer == before


def test_a_rate_for_one_device_does_not_price_the_whole_catalog(app):
    assert "usd-per-device" not in app("Plan", SMALL_PLAN | {"usd_per_device_hour": "1"}).command


def test_workloads_add_up_to_one_bill(app):
    page = app("Plan", SMALL_PLAN).press("Add to a bill")
    page.choose("Model", "Qwen/Qwen3-32B").press("Add to a bill")
    assert "2 workloads on" in page.words()
    assert page.press("Edit").scenario["model"] == LLAMA
    assert "2 workloads on" not in page.press("Remove").words()


def test_a_shared_server_reads_no_path_that_a_file_names(app, tmp_path, slow_runs):
    (tmp_path / "config.json").write_bytes(CONFIG)
    path = str(tmp_path / "config.json")
    workload = {"model": path, "rate": 1, "sample_text": "words"}
    scenario = json.dumps({"format_version": 1, "workloads": [workload]}).encode()
    page = app("Plan", SMALL_PLAN, trusted=False)
    assert "paths are not read" in page.upload("Scenario", "s.json", scenario).errors
    assert "paths are not read" in app("Compare", {"with_model": path}, trusted=False).errors

    page = app("Measure", {"view.runs": "own"}, trusted=False)
    page.upload(
        "Result files", "r.csv", slow_runs.replace(LLAMA.encode(), path.encode()), run=False
    )
    assert "paths are not read" in page.press("Import").words()


def add_device(page):
    typed = {"Id": "mine", "Memory, GB": "64", "Bandwidth, GB/s": "2000"}
    for label, value in (typed | {"BF16 TFLOP/s, dense": "400"}).items():
        page.type(label, value, run=False)
    return page.press("Add the device")


def test_an_added_device_and_price_stay_with_the_visitor_until_kept(app, home):
    page = add_device(app("Catalog"))
    page.type("Seller", "us", run=False).type("USD a device-hour", "1.50", run=False)
    assert "from $1.50 a device-hour" in page.press("Add the price").answer
    assert "1 × mine fits" in page.open("Size").answer
    assert "device mine”, which this browser" in app("Size", page.scenario).errors
    assert not home.exists()

    page.press("Keep them")
    assert infercalc.hardware("mine")["usd_per_device_hour"] == 1.5
    assert "'mine' is not known" in app("Size", page.scenario, trusted=False).errors


def test_a_shared_server_offers_no_store_for_devices(app):
    page = add_device(app("Catalog", trusted=False))
    assert not any("Keep" in button.label for button in page.test.button)


def test_published_plots_are_called_in_sample(app):
    page = app("Measure", {"only.hardware": "h100-sxm", "only.engine": "vllm"})
    assert "This plot is in-sample" in page.words()
    errors, runs = (each.value for each in page.test.dataframe)
    assert {"Setups held out", "In-sample"} <= set(errors["test"])
    assert set(zip(runs["hardware"], runs["engine"], strict=True)) == {("H100 SXM", "vLLM")}


def test_without_torch_measure_says_how_to_get_it(app, monkeypatch):
    monkeypatch.setattr(measuring, "find_spec", lambda name: None)
    page = app("Measure", {"view.runs": "own"})
    assert 'pip install "infercalc[measure]"' in [each.value for each in page.test.code]
    assert not any("measuring" in button.label for button in page.test.button)
