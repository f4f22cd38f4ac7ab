"""Plan without a browser: each kind of question has its own fields, and nothing acts unseen."""

import itertools
import random
import shlex

import pytest

import infercalc
from infercalc.api.context import make_context
from infercalc.api.plan import plan_in
from infercalc.dashboard import tables
from infercalc.dashboard.planning import alternatives, documents, one_plan, question
from infercalc.formatting import count, usd
from infercalc_calc.model.sources import hub

LLAMA, QWEN = "meta-llama/Llama-3.1-8B-Instruct", "Qwen/Qwen3-32B"
PLAN = {"plan.rate": "20", "plan.tpot_ms": "50", "plan.hardware": "h100-sxm,l40s"}
TRACE = "\n".join(
    ["time_s,input_tokens,output_tokens", *(f"{n / 5},{300 + n % 7},100" for n in range(600))]
).encode()


def flags(page):
    words = shlex.split(page.command)[2:]
    return dict(zip(words[::2], words[1::2], strict=False))


def recommended(cli, page):
    plans = cli(*shlex.split(page.command)[1:], "--json").json()
    return next(plan for plan in plans if plan["recommended"])


@pytest.mark.parametrize(
    ("link", "kind", "key", "form"),
    [
        ({"plan.rate": "20", "plan.devices": "64"}, "traffic", "usd_per_month", usd),
        ({"plan.users": "900"}, "users", "usd_per_month", usd),
        ({"plan.devices": "16", "plan.think_s": "30"}, "owned", "users", count),
        ({"plan.budget_usd_per_month": "9000"}, "owned", "usd_per_month", usd),
        ({"plan.rate": "40", "plan.replicas": "2"}, "traffic", "devices", count),
        ({"plan.rate": "9", "plan.purchase_usd_per_device": "9k"}, "traffic", "purchase_usd", usd),
        (
            {"plan.requests": "2000", "plan.deadline_h": "1", "plan.use_case": "chat"},
            *("job", "usd_per_run", usd),
        ),
        (
            {"plan.rate": "9", "plan.hourly_load": ",".join("14" * 12), "plan.months": "3"},
            *("traffic", "usd_total", usd),
        ),
    ],
)
def test_a_link_opens_its_kind_of_question_with_the_commands_answer(
    app, cli, link, kind, key, form
):
    page = app("Plan", {"plan.hardware": "l40s"} | link)
    assert page.field("Question").value == kind
    assert form(recommended(cli, page)[key]) in page.answer
    assert not page.errors


@pytest.mark.parametrize("kind", question.KINDS)
def test_every_input_has_a_field_whatever_the_question(app, kind):
    """Its own in view or in a fold; one that it lacks, if a link sets it."""
    asked = question.KINDS[kind]
    first = {"plan.trace": ""} if kind == "log" else {f"plan.{asked.amounts[0]}": "x"}
    decisive = {"rate", "users", "requests", "trace", "input_tokens", "output_tokens"}
    strays = {f"plan.{name}": "x" for name in {*asked.lacks, "use_case"} - decisive}
    page = app("Plan", first | strays).unfold()
    absent = {f"plan.{name}" for name in decisive.intersection(asked.lacks)}
    assert set(question.NAMES) - absent - {"plan.prefix_share"} <= page.guest.bindings.keys()


def test_a_change_of_question_leaves_nothing_of_the_last_one_in_force(app):
    own = {
        "traffic": {"--rate"},
        "users": {"--users", "--think-s"},
        "job": {"--requests", "--deadline-h"},
        "owned": {"--devices", "--think-s"},
    }
    page = app("Plan", PLAN | {"plan.hardware": "h100-sxm", "plan.replay": "false"})
    for kind in ("users", "owned", "traffic", "job", "owned", "users", "traffic"):
        given = flags(page.choose("Question", kind))
        assert given.keys() & set(itertools.chain(*own.values())) <= own[kind]
        assert ("--tpot-ms" in given) == (kind != "job")
        assert page.words("ic-answer ic-good")
    assert "--no-replay" in page.command


def test_what_a_question_clears_is_named_and_can_be_put_back(app):
    page = app("Plan", PLAN | {"plan.months": "6", "plan.growth_per_month": "5%"})
    before = page.answer
    assert "does not take: Growth a month" in page.choose("Question", "owned").told
    assert page.press("Undo").answer == before


def test_an_emptied_field_keeps_the_question_and_asks_for_its_value(app):
    page = app("Plan", {"plan.devices": "4", "plan.hardware": "l40s"}).type("Devices", "")
    assert page.open().field("Question").value == "owned"
    assert "Give the number of devices" in page.answer
    assert "should hold" in page.type("USD a month", "5000").answer
    limited = app("Plan", PLAN | {"plan.devices": "64"}).type("Requests/s, whole fleet", "")
    assert "Give the requests a second" in limited.answer


def test_a_log_replaces_the_devices_and_has_a_field_for_its_cached_share(app):
    page = app("Plan", PLAN).choose("Question", "owned").choose("Question", "log")
    assert "Upload a log" in page.open().answer
    assert "plan on" in page.upload("Trace", "day.csv", TRACE).answer
    assert not {"--devices", "--think-s", "--input-tokens"} & flags(page).keys()
    assert flags(page.type("Cached share of the prompt", "0.4"))["--prefix-share"] == "0.4"
    assert not {"--trace", "--prefix-share"} & flags(page.choose("Question", "traffic")).keys()


def test_a_log_that_is_refused_can_be_read_by_naming_its_fields(app):
    page = app("Plan", PLAN).choose("Question", "log")
    odd = TRACE.replace(b"time_s,input_tokens,output_tokens", b"a,b,c")
    assert page.upload("Trace", "day.csv", odd).errors
    page.type("Trace's fields", "time_s=a,input_tokens=b,output_tokens=c")
    assert "The trace has 600 requests" in page.upload("Trace", "day.csv", odd).words()
    assert "--trace-fields" in flags(page)


def test_separate_pools_are_launched_and_opened_in_size_whole(app):
    asked = {"plan.rate": "60", "plan.tpot_ms": "9", "plan.hardware": "h100-sxm"}
    asked |= {"plan.pools": "any", "plan.all_plans": "true", "input_tokens": "8000"}
    page = app("Plan", asked)
    plan = next(each for each in page.guest.memo["plan"][1]["plans"] if each["prefill_workers"])
    page = app("Plan", asked | {"view.plan": alternatives.link_name(plan)})
    launches = {plan[f"{key}_command"] for key in ("launch", "prefill_launch", "router")}
    assert launches <= {each.value for each in page.test.code}
    on_size = page.press("Open one replica").open("Size")
    assert f"on {plan['devices_per_replica']} × H100 SXM fits" in on_size.answer


def test_each_plan_among_pools_joins_a_bill_as_itself():
    context = make_context()
    asked = {"model": LLAMA, "rate": 60, "tpot_ms": 9, "input_tokens": 8000, "pools": "any"}
    report = plan_in(context, asked | {"hardware": "h100-sxm,h200-sxm"})
    places = range(1, len(report["plans"]))
    named = {n: inputs for n in places if (inputs := alternatives.inputs_of(context, report, n))}
    assert named
    for place, inputs in named.items():
        first = plan_in(context, inputs)["plans"][0]
        assert alternatives.link_name(first) == alternatives.link_name(report["plans"][place])


def test_a_plan_without_manifests_says_why_and_keeps_its_other_downloads(app):
    page = app("Plan", PLAN | {"plan.engine": "trtllm"})
    assert "There are no manifests" in page.words()
    assert {"CSV", "Report", "Workbook"} <= {each.label for each in page.test.download_button}


def test_a_report_is_written_with_the_visitors_rights_after_the_page_has_run(app, monkeypatch):
    offered = {}
    monkeypatch.setattr(tables, "save", lambda content, name, *_: offered.update({name: content}))
    app("Plan", PLAN, trusted=False)
    monkeypatch.setattr(documents, "document", lambda *_: hub.is_anonymous())
    assert offered["plan.html"]() is offered["plan.xlsx"]() is True


def test_the_closer_look_draws_its_curves_only_when_it_is_opened(app):
    page = app("Plan", PLAN | {"view.curve": "x"})
    assert len(page.test.get("plotly_chart")) == 2
    assert len(page.unfold().test.get("plotly_chart")) == 4
    assert "view.curve" in page.errors


def test_an_impossible_target_can_be_relaxed(app):
    page = app("Plan", PLAN | {"plan.tpot_ms": "0.5"})
    assert "No plan" in page.answer
    assert "plan on" in page.press("Apply").answer


def test_plan_follows_a_trace(app, cli, tmp_path, monkeypatch):
    draw = random.Random(1)
    lines = [f"{n / 5},{draw.randint(200, 900)},{draw.randint(50, 200)}" for n in range(600)]
    content = "\n".join(["timestamp,input_tokens,output_tokens", *lines]).encode()
    page = app("Plan", PLAN).choose("Question", "log").upload("Trace", "day.csv", content)
    assert "The trace has 600 requests" in page.words()
    (tmp_path / "day.csv").write_bytes(content)
    monkeypatch.chdir(tmp_path)
    best = recommended(cli, page)
    assert best["launch_command"] in [each.value for each in page.test.code]


def test_a_saved_scenario_loads(app, tmp_path):
    asked = {"use_case": "code", "rate": 7.125, "hardware": "l40s,a10g", "weight_dtype": "int4"}
    plans = infercalc.plan("Qwen/Qwen3-8B", **asked, save=tmp_path / "s.json")
    page = app("Plan", PLAN | {"kv_dtype": "fp8", "plan.spare_replicas": "3"})
    page.upload("Scenario", "s.json", (tmp_path / "s.json").read_bytes())
    shown = page.test.dataframe[0].value
    assert list(shown["usd_per_month"]) == [round(plan["usd_per_month"]) for plan in plans]
    assert plans[0]["launch_command"] in [each.value for each in page.test.code]


def test_a_scenario_saved_from_a_trace_is_replayed_on_the_page(app, tmp_path):
    trace = "\n".join(
        ["time_ms,input_tokens,output_tokens", *(f"{n // 60 * 3001},2000,100" for n in range(900))]
    ).encode()
    asked = {"hardware": "h100-sxm", "tp": 1, "ttft_ms": 1000}
    [plan] = infercalc.plan("Qwen/Qwen3-8B", trace=trace, **asked, save=tmp_path / "s.json")
    page = app("Plan", PLAN).upload("Scenario", "s.json", (tmp_path / "s.json").read_bytes())
    assert f"plan on {plan['devices']} × H100" in page.answer
    assert page.command == "infercalc plan --scenario scenario.json"
    assert "--rate" in page.press("Forget the busy period").command


def test_starting_again_and_forgetting_a_trace_can_be_undone(app):
    rows = ["time_s,input_tokens,output_tokens", *(f"{n / 5},300,100" for n in range(600))]
    page = (
        app("Plan", PLAN)
        .choose("Question", "log")
        .upload("Trace", "day.csv", "\n".join(rows).encode())
    )
    before = page.answer
    assert "Forgot the trace day.csv" in page.press("Forget the trace").told
    assert page.press("Undo").answer == before
    assert page.press("Start again").answer != before
    assert page.press("Undo").answer == before


def test_a_plan_that_misses_its_replay_can_be_resized(app, monkeypatch):
    page = app("Plan", PLAN)
    with monkeypatch.context() as patched:
        missed = {"replay_requests": 9, "replay_meets_targets": False}
        missed |= {f"replay_{name}_tail_ms": 99 for name in ("ttft", "tpot", "latency")}
        patched.setattr(one_plan, "replay_plan", lambda *_: missed)
        assert "It misses a target" in page.press("Check by replay").errors
    page.press("Resize the plans")
    assert page.field("Replay").value == "true"
    assert "--replay" in shlex.split(page.command)
    [workload] = page.press("Add to a bill").guest.workspace.of_kind("bill")[0].value.values()
    assert workload["replay"] is True
    assert "It meets the targets" in page.press("Check by replay").words()


def test_a_trace_says_which_requests_it_leaves_out(app):
    models = (LLAMA, QWEN, QWEN)
    rows = [f"{n / 5},300,100,{models[n % 3]}" for n in range(600)]
    trace = "\n".join(["time_s,input_tokens,output_tokens,model", *rows]).encode()
    words = app("Plan", PLAN).choose("Question", "log").upload("Trace", "day.csv", trace).words()
    assert "The trace has 200 requests" in words
    assert "For other models, and left out: 400." in words


@pytest.mark.parametrize("case", ["chat", "code", "batch"])
def test_a_use_case_in_a_link_plans_as_on_the_command_line(app, case):
    page = app("Plan", {"plan.use_case": case, "plan.hardware": "h100-sxm"})
    [best] = infercalc.plan(LLAMA, use_case=case, rate=20, hardware="h100-sxm")
    assert best["launch_command"] in [each.value for each in page.test.code]
    assert usd(best["usd_per_month"]) in page.answer
    assert page.field("Use case").value == case
    assert float(page.field("Input tokens").value) == best["input_tokens"]
    assert float(page.field("TPOT target, ms").value or 0) == (best["target_tpot_ms"] or 0)
