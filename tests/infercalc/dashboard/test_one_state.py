"""The link and the uploads make the question, and the widgets and the answer both show it."""

import json
import shlex

import pytest

import infercalc
from infercalc.dashboard import link, workspace
from infercalc.formatting import usd

LLAMA, QWEN = "meta-llama/Llama-3.1-8B-Instruct", "Qwen/Qwen3-32B"
PLAN = {"plan.rate": "20", "plan.tpot_ms": "50", "plan.hardware": "h100-sxm,l40s"}
TRACE = "\n".join(
    ["time_s,input_tokens,output_tokens", *(f"{n / 5},{300 + n % 7},100" for n in range(600))]
).encode()


def config(layers):
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32}
    return json.dumps({"model_type": "llama", "num_hidden_layers": layers, **sizes}).encode()


def flags(page):
    words = shlex.split(page.command)[2:]
    return dict(zip(words[::2], words[1::2], strict=False))


def test_two_uploads_of_one_name_stay_apart(app, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_bytes(config(2))
    monkeypatch.chdir(tmp_path)
    page = app("Size").upload("Model config", "config.json", config(32))
    first_link, first = page.scenario, page.answer
    second = page.upload("Model config", "config.json", config(64)).answer
    assert second.strip().startswith("config (2).json on")
    assert page.open().answer == second
    assert page.open(link=first_link).answer == first
    elsewhere = app("Size", first_link)  # and never the server's own config.json
    assert not elsewhere.answer
    assert elsewhere.upload("Model config", "config.json", config(32)).answer == first


def add_price(page, seller, price, kind=""):
    page.type("Seller", seller, run=False).type("USD a device-hour", price, run=False)
    return page.type("Kind (on-demand, spot...)", kind, run=False).press("Add the price")


@pytest.mark.parametrize(
    ("title", "bring", "name"),
    [
        ("Size", lambda page: page.upload("Model config", "m.json", config(8)), "m.json"),
        (
            "Plan",
            lambda page: page.choose("Question", "log").upload("Trace", "day.csv", TRACE),
            "day.csv",
        ),
        ("Plan", lambda page: page.press("Add to a bill"), "bill of 1 workload"),
        ("Catalog", lambda page: add_price(page, "us", "0.5"), "us on-demand at $0.5"),
    ],
)
def test_a_link_that_rests_on_an_upload_says_so_at_both_ends(app, title, bring, name):
    sender = bring(app(title, PLAN))
    assert name in sender.words("others need the files")
    assert sender.open().answer == sender.answer
    receiver = app(title, sender.scenario)
    assert name in receiver.errors
    assert not receiver.answer
    assert receiver.press("Go on without it").answer


@pytest.mark.parametrize("name", ["profile", "catalog", "plan.trace"])
def test_a_link_cannot_name_a_file_of_the_server(app, tmp_path, name):
    (tmp_path / "day.csv").write_bytes(TRACE)
    page = app("Plan", PLAN | {name: str(tmp_path / "day.csv")})
    assert "does not have" in page.errors
    assert not page.answer


@pytest.mark.parametrize(
    ("seller", "price", "kind"), [("us", "1.25", "reserved"), ("us", "19", ""), ("aws", "99", "")]
)
def test_an_added_price_that_is_not_the_cheapest_can_be_put_to_use(app, seller, price, kind):
    page = add_price(app("Catalog", PLAN), seller, price, kind)
    assert "not in use" in page.told
    page.press("Use this price")
    assert f"Price: {usd(float(price))} a device-hour" in page.open("Size").words()
    if seller == "us":
        assert "at us: " in page.open("Plan").answer


def test_the_cheapest_added_price_is_used_at_once(app):
    page = add_price(app("Catalog"), "us", "0.75")
    assert "now priced by us on-demand" in page.told
    assert f"Price: {usd(0.75)} a device-hour, us" in page.open("Size").words()


def test_a_price_does_not_follow_the_user_to_another_device(app):
    page = app("Size", {"usd_per_device_hour": "1.11"}).choose("Hardware", "b200")
    assert "your own price (1.11)" in page.told
    assert usd(infercalc.estimate(LLAMA, "b200")["usd_per_device_hour"]) in page.words("Price:")


@pytest.mark.parametrize(
    ("name", "rests_on"),
    [
        ("engine_version", "engine"),
        ("plan.usd_per_device_hour", "plan.hardware"),
        ("plan.purchase_usd_per_device", "plan.hardware"),
        ("plan.power_w", "plan.hardware"),
        ("plan.replica_rate", "plan.hardware"),
        ("plan.replica_rate", "model"),
        ("plan.too_long_share", "model"),
        ("plan.too_long_share", "plan.max_model_len"),
    ],
)
def test_a_value_goes_with_the_choice_that_it_held_for(name, rests_on):
    values = {name: "7", rests_on: "old"}
    assert link.changed(values, {rests_on: "new"})[0] == {rests_on: "new"}
    assert link.changed(values, {rests_on: "old"})[0] == values
    assert name in link.changed({name: "7"}, {rests_on: "first"})[0]


def test_a_replica_opened_in_size_does_not_narrow_the_next_plan(app):
    opened = app("Plan", PLAN).press("Open one replica")
    assert opened.open("Size").field("Weights").value == "bf16"
    assert flags(opened.open("Plan")).keys() == flags(app("Plan", PLAN)).keys()
    after = opened.open("Plan").choose("Model", "openai/gpt-oss-120b")
    assert "Weights mxfp4" in after.words()
    assert after.answer == app("Plan", PLAN | {"model": "openai/gpt-oss-120b"}).answer
    on_size = opened.open("Size").choose("Hardware", "b200")
    assert not {"--provider", "--weight-dtype", "--max-num-seqs"} & flags(on_size).keys()


def test_a_precision_that_the_user_chose_outlasts_a_visit_to_size(app):
    page = app("Plan", PLAN | {"weight_dtype": "fp8"}).press("Open one replica")
    assert flags(page.open("Plan").choose("Model", QWEN))["--weight-dtype"] == "fp8"


def test_an_emptied_list_stays_empty(app):
    assert app("Compare").choose("Other hardware", []).open().field("Other hardware").value == []


def test_leaving_the_open_load_outlasts_a_reload():
    closed = link.changed(link.read({"rate": "5"}), {"load": ""})[0]
    assert link.read(closed) == closed


def test_every_input_of_plan_counts_in_a_link(app):
    page = app("Plan", PLAN | {"plan.model": QWEN, "plan.input_tokens": "77"})
    assert (flags(page)["--model"], page.field("Input tokens").value) == (QWEN, "77")
    best_only = len(page.table("layout"))
    assert len(page.choose("All plans", "true").table("layout")) > best_only


def test_a_misspelt_name_in_a_link_gets_no_answer(app):
    page = app("Size", {"concurency": "64", "utm_source": "mail"})
    assert "Did you mean 'concurrency'?" in page.errors
    assert not page.answer
    assert "With 32 users" in page.press("Drop it").answer


@pytest.mark.parametrize(
    "given",
    [
        {"input_tokens": "8k", "max_model_len": "4096"},
        {"model": "meta-llama/Meta-Llama-3-8B", "input_tokens": "9000"},
    ],
    ids=str,
)
def test_requests_that_would_be_refused_do_not_fit(app, given):
    page = app("Size", given)
    assert "would be refused" in page.words("ic-answer ic-bad")
    assert "fits" not in page.answer
    assert "requests too long" in app("Compare", given).words("ic-answer ic-bad")


@pytest.mark.parametrize("given", [{"gpu_memory_utilization": "0.1"}, {"rate": "900"}], ids=str)
def test_a_replica_that_cannot_serve_is_never_green(app, given):
    assert app("Size", given).words("ic-answer ic-bad")


@pytest.mark.parametrize(
    "given", [{"hardware": "t4", "weight_dtype": "fp8"}, {"hardware": "mi300x", "engine": "trtllm"}]
)
def test_a_server_that_cannot_start_gets_no_figures(app, given):
    page = app("Size", given)
    assert "cannot start" in page.words("ic-answer ic-bad")
    assert not page.words("ic-cards")
    assert "cannot start" in app("Compare", given).words("ic-answer ic-bad")


def test_compare_marks_an_overloaded_device_and_picks_among_what_was_asked(app):
    page = app("Compare", {"rate": "12", "with_hardware": "l4,l40s"})
    rows = page.table("carries").set_index("setup")
    assert rows.loc["L40S in bf16", "carries"] == "overloaded"
    assert rows["usd_per_m_output_tokens"].isna()["L40S in bf16"]
    assert f"The baseline is {LLAMA} on 1 × H100 SXM" in page.answer
    assert "Cheapest: the baseline" in page.answer
    assert "Quickest: the baseline" in page.answer
    assert "Quickest: H100 SXM in fp8" in page.choose("Weights to try", ["fp8"]).answer


def test_the_server_holds_a_bounded_number_of_browsers(monkeypatch):
    monkeypatch.setattr(workspace, "_WORKSPACES", {})
    busy = workspace.workspace_of("busy", False)
    traces = [busy.add("trace", "t.csv", bytes([n]), str) for n in range(5)]
    assert busy.of_kind("trace") == traces[-workspace.MOST_TRACES :]
    for number in range(2 * workspace.MOST_BROWSERS):
        workspace.workspace_of(str(number), False)
    assert len(workspace._WORKSPACES) == workspace.MOST_BROWSERS
    assert workspace.workspace_of("busy", False) is busy
    assert workspace.workspace_of("busy", True) is not busy
    busy.last_visit -= 3600 * workspace.KEPT_HOURS
    workspace.workspace_of("another", False)
    assert workspace.workspace_of("busy", False).is_empty
