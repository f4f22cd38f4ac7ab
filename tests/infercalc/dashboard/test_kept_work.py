"""Nothing of the user's is lost, stored twice, or changed without a word."""

import json
import threading

import pytest

import infercalc
from infercalc.dashboard import collecting, measuring, state
from infercalc.formatting import usd
from infercalc_measure import store

LLAMA, QWEN = "meta-llama/Llama-3.1-8B-Instruct", "Qwen/Qwen3-32B"
PLAN = {"plan.rate": "20", "plan.tpot_ms": "50", "plan.hardware": "h100-sxm,l40s"}
OWN_RUNS = {"view.runs": "own"}


def scenario(**rates):
    workloads = [
        {"name": name, "model": LLAMA, "hardware": "l40s", "rate": rate}
        for name, rate in rates.items()
    ]
    return json.dumps({"format_version": 1, "workloads": workloads}).encode()


def bill(page):
    return list(page.table("workload")["workload"])


def test_the_bill_outlasts_a_reload_a_typo_a_scenario_and_starting_again(app):
    page = app("Plan", PLAN).upload("Scenario", "two.json", scenario(a=1, b=2))
    assert bill(page.open()) == ["a", "b"]
    assert bill(page.type("Requests/s, whole fleet", "2o")) == ["a", "b"]
    assert "'2o'" in page.errors
    assert bill(page.upload("Scenario", "one.json", scenario(c=3))) == ["a", "b"]
    assert bill(page.upload("Scenario", "more.json", scenario(a=1, b=4))) == ["a", "b", "b 1"]
    assert bill(page.press("Start again")) == ["a", "b", "b 1"]


def test_a_workload_is_added_once_and_its_removal_can_be_undone(app):
    page = app("Plan", PLAN).press("Add to a bill").press("Add to a bill")
    [name] = bill(page)
    assert f"Removed {name} from the bill" in page.press("Remove").told
    assert bill(page.press("Undo")) == [name]


@pytest.mark.parametrize("all_plans", [False, True])
def test_the_ticked_plan_is_the_one_added(app, all_plans):
    given = {"rate": 20, "tpot_ms": 50, "hardware": "h100-sxm,l40s", "all_plans": all_plans}
    plan = infercalc.plan(LLAMA, input_tokens=1024, output_tokens=256, **given)[-1]
    setup = ("hardware", "engine", "weight_dtype", "kv_dtype", "tp", "pp", "ep", "dp")
    ticked = {"view.plan": "/".join(str(plan[name]) for name in setup)}
    page = app("Plan", {f"plan.{name}": str(value) for name, value in given.items()} | ticked)
    [row] = page.press("Add to a bill").table("workload").to_dict("records")
    assert row["hardware"] == infercalc.hardware(plan["hardware"])["name"]
    assert row["devices"] == plan["devices"]
    assert usd(row["usd_per_hour"]) == usd(plan["usd_per_hour"])


def test_a_bill_keeps_each_uploaded_model(app):
    page = app("Plan", PLAN)
    for layers in (8, 16):
        sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
        sizes["max_position_embeddings"] = 32768
        config = json.dumps({"model_type": "llama", "num_hidden_layers": layers, **sizes})
        page.upload("Model config", "config.json", config.encode()).press("Add to a bill")
    assert list(page.open().table("workload")["model"]) == ["config.json", "config (2).json"]


def device(id):
    return {"id": id, "memory_gb_nominal": 64, "bandwidth_gb_s": 2000, "bf16_tflops": 400}


def add_device(page, id):
    typed = {"Id": id, "Memory, GB": "64", "Bandwidth, GB/s": "2000", "BF16 TFLOP/s, dense": "400"}
    for label, value in typed.items():
        page.type(label, value, run=False)
    return page.press("Add the device")


def test_a_stored_device_that_is_removed_can_be_put_back(app):
    price = {"hardware": "one", "provider": "us", "usd_per_device_hour": 2, "as_of": "2025-01-01"}
    infercalc.hardware(add=[device("one"), device("two"), price])
    before = infercalc.hardware("one")
    page = app("Catalog", {"hardware": "one"}).press("Remove from the store")
    assert "Removed the figures and 1 price of one" in page.told
    assert not page.errors
    assert "from $2.00" in page.press("Undo").answer
    page.press("Remove from the store").open().press("Put back")
    assert infercalc.hardware("one") == before
    assert infercalc.hardware("two")


def test_forgetting_a_device_takes_its_prices_and_says_so(app):
    page = add_device(app("Catalog"), "mine")
    page.type("Seller", "us", run=False).type("USD a device-hour", "2", run=False)
    page.press("Add the price").press("Forget it")
    assert "Forgot device mine; price of mine" in page.told
    assert "H100 SXM has" in page.answer
    assert "from $2.00" in page.press("Undo").answer


@pytest.mark.parametrize("name", ["H100 SXM", "H100_SXM", "NVIDIA H100 80GB HBM3"])
def test_a_new_device_cannot_take_a_name_of_a_shipped_one(app, name):
    page = app("Catalog")
    before = page.answer
    assert "is a name of the catalog's H100 SXM" in add_device(page, name).errors
    assert page.answer == before


def test_a_change_to_a_shipped_device_is_called_one(app):
    page = add_device(app("Catalog"), "h100-sxm")
    assert "Changed the catalog's H100 SXM" in page.told
    assert "bandwidth_gb_s from 3,350 to 2,000" in page.told
    assert "3,350 GB/s" in page.press("Undo").answer
    page.upload("Devices and prices", "d.json", json.dumps([device("H100 SXM")]).encode())
    assert "Changed the catalog's H100 SXM" in page.told


def import_file(page, content, name="runs.csv"):
    return page.upload("Result files", name, content, run=False).press("Import")


def delete(page, ids):
    """AppTest cannot tick a row, so this is the button's own action."""
    state.act(page.guest, lambda: collecting.delete(ids))
    return page.run()


@pytest.mark.parametrize("trusted", [True, False])
def test_deleting_a_run_drops_the_profile_that_was_fitted_to_it(app, slow_runs, trusted):
    page = import_file(app("Measure", OWN_RUNS, trusted=trusted), slow_runs)
    calibrated = page.press("Calibrate").press("Apply the profile").scenario
    assert "calibrated on your own" in page.open("Size").words()
    first = page.guest.workspace.calibration[0][:1]

    assert f"Removed 1 run of {LLAMA} on h100-sxm" in delete(page, first).told
    assert "calibrated on your own" not in page.open("Size").words()
    back = page.open("Size", calibrated)
    assert "since been deleted" in back.errors
    assert not back.answer

    assert "Against your 4" in delete(page, first).press("Undo").answer  # clicked twice
    assert "calibrated on your own" in page.open("Size").words()


def test_deleting_the_last_run_of_a_filter_clears_it(app, slow_runs):
    page = import_file(app("Measure", OWN_RUNS), slow_runs)
    import_file(page, slow_runs.replace(b"h100-sxm", b"h200-sxm")).choose("Hardware", "h200-sxm")
    ids = [run["id"] for run in infercalc.runs() if run["hardware"] == "h200-sxm"]
    assert "Against your 4" in delete(page, ids).answer


def test_a_second_import_starts_from_an_empty_form(app):
    def run(users):
        return f"concurrency,input_tokens,output_tokens,tpot_ms\n{users},1024,256,45".encode()

    page = app("Measure", OWN_RUNS)
    for users, model, hardware in ((1, LLAMA, "l40s"), (2, QWEN, "h100-sxm")):
        assert page.field("Device").value is None
        assert not page._one(page.test.file_uploader, "Result files").value
        page.choose("Model that ran", model, run=False).choose("Device", hardware, run=False)
        assert "Added 1 measurement." in import_file(page, run(users)).told
    stored = [(each["concurrency"], each["model"]) for each in infercalc.runs()]
    assert stored == [(1, LLAMA), (2, QWEN)]


@pytest.mark.parametrize(("label", "value"), [("Users", "16"), ("Requests/s", "3")])
def test_a_load_that_the_file_overrules_is_reported(app, slow_runs, label, value):
    page = import_file(app("Measure", OWN_RUNS).type(label, value, run=False), slow_runs)
    assert f"not used: {label} {value}" in page.told


@pytest.mark.parametrize("trusted", [True, False])
def test_an_import_refuses_a_run_that_cannot_be_true(app, slow_runs, trusted):
    too_fast = f"\n{LLAMA},h100-sxm,vllm,1,1024,256,60,1".encode()
    page = import_file(app("Measure", OWN_RUNS, trusted=trusted), slow_runs + too_fast)
    assert "Added 4 measurements" in page.told
    assert "1 not added" in page.errors
    assert "refused: a TPOT of 1 ms needs" in page.errors


def test_a_stored_run_that_cannot_be_true_is_marked_and_never_calibrates(app, slow_runs):
    infercalc.import_files(slow_runs)
    [stored] = store.save([store.load()[0][0].model_copy(update={"tpot_ms": 1.0, "id": None})])
    page = app("Measure", OWN_RUNS)
    assert "Against your 4" in page.answer
    assert "1 of 5 runs" in page.errors
    assert list(page.table("error").dropna(subset="error")["id"]) == [stored.id]
    assert f"Run {stored.id}: refused" in page.errors
    assert "Fit the shipped profile to 4 measurements" in page.words()
    assert page.press("Calibrate").guest.workspace.calibration[1]["rows"] == 4


@pytest.fixture
def held_run(monkeypatch):
    """In place of torch, a measurement that goes on until it is let go."""
    calls, release = [], threading.Event()

    def measure(progress, **given):
        calls.append(given)
        release.wait()
        progress(1, 2, "the second point")
        return [{"id": "a"}, {"id": "b"}]

    monkeypatch.setattr(measuring, "find_spec", bool)
    monkeypatch.setattr(measuring, "measure", measure)
    monkeypatch.setattr(measuring, "MACHINE", measuring.Machine())

    def finish():
        release.set()
        measuring.MACHINE.last.join()
        return calls

    yield finish
    release.set()


def test_a_run_outlasts_a_second_start_an_edit_and_a_reload(app, held_run):
    page, other = app("Measure", OWN_RUNS), app("Measure", OWN_RUNS)
    page.press("Start measuring")
    assert not other.press("Start measuring").errors
    assert "Measuring HuggingFaceTB" in page.type("Batch sizes", "8").open().words()
    assert "Measuring" not in app("Measure", OWN_RUNS, trusted=False).words()
    assert len(held_run()) == 1
    assert "Measured 2 points" in page.run().words()


def test_a_run_can_be_stopped(app, held_run):
    page = app("Measure", OWN_RUNS).press("Start measuring").press("Stop")
    held_run()
    assert "Stopped" in page.run().words()
