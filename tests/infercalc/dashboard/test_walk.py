"""In Chromium: after every step, the widgets, the URL and the answer tell of the same question."""

import json
import re
import shlex
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

import infercalc
from infercalc.formatting import number, usd

LLAMA, QWEN = "meta-llama/Llama-3.1-8B-Instruct", "Qwen/Qwen3-14B"
DEVICES = {"h100-sxm": "H100 SXM", "l40s": "L40S", "h200-sxm": "H200 SXM"}
PLAN = {"plan.rate": 20, "plan.tpot_ms": 50, "plan.hardware": "h100-sxm,l40s"}


def shows(tab, page, model, hardware, users, tokens, rate):
    """The answer is waited for first, so that the widgets of the step before cannot pass."""
    replica = infercalc.estimate(model, hardware, concurrency=users, input_tokens=tokens)
    expect(tab.page).to_have_url(re.compile(f"/{page.lower().removeprefix('size')}\\?"))
    typed, chosen = {"Input tokens": tokens}, {"Model": model.partition("/")[2]}
    if page == "Size":
        expect(tab.answer).to_have_text(replica["verdict"])
    elif page == "Compare":
        expect(tab.answer).to_contain_text(f"The baseline is {model} on 1 × {DEVICES[hardware]}")
        expect(tab.main).to_contain_text(f"--input-tokens {tokens}")
        expect(tab.main).to_contain_text(f"--concurrency {users}")
        assert float(tab.rows("compare.csv")[0]["tpot_ms"]) == pytest.approx(replica["tpot_ms"])
    elif page == "Plan":
        asked = {"rate": rate, "tpot_ms": 50, "hardware": "h100-sxm,l40s", "output_tokens": 256}
        [best] = [
            x for x in infercalc.plan(model, input_tokens=tokens, **asked) if x["recommended"]
        ]
        cost = tab.card("Million output tokens").locator(".ic-value")
        expect(cost).to_have_text(usd(best["usd_per_m_output_tokens"]))
        expect(tab.main).to_contain_text(best["launch_command"])
        typed["Requests/s, whole fleet"] = rate
    elif page == "Catalog":
        expect(tab.answer).to_contain_text(f"{DEVICES[hardware]} has")
        typed, chosen = {}, {"Hardware": DEVICES[hardware]}
    else:
        expect(tab.answer).to_contain_text("the median error is")
        typed, chosen = {}, {"Hardware": "All"}
    if page in ("Size", "Compare"):
        typed["Users at once"], chosen["Hardware"] = users, DEVICES[hardware]
    tab.settle()
    for label, value in typed.items():
        expect(tab.page.get_by_role("textbox", name=label, exact=True)).to_have_value(str(value))
    for label, title in chosen.items():
        expect(tab.selectbox(label)).to_have_value(title)
    query = dict(parse_qsl(urlsplit(tab.page.url).query))
    names = ("model", "hardware", "concurrency", "input_tokens", "plan.rate")
    assert [query[name] for name in names] == list(map(str, (model, hardware, users, tokens, rate)))


def test_a_walk_through_every_page_and_back(server, visit):
    start = {"model": LLAMA, "hardware": "h100-sxm", "concurrency": 8, "input_tokens": 1024}
    tab = visit(server, link=start | {"output_tokens": 256} | PLAN)
    steps = [
        (lambda: None, {}),
        (lambda: tab.go("Plan"), {"page": "Plan"}),
        (lambda: tab.choose("Model", "Qwen3-14B"), {"model": QWEN}),
        (lambda: tab.type("Requests/s, whole fleet", "35"), {"rate": 35}),
        (lambda: tab.go("Size"), {"page": "Size"}),
        (lambda: tab.type("Users at once", "5"), {"users": 5}),
        (lambda: tab.go("Compare"), {"page": "Compare"}),
        (lambda: tab.type("Input tokens", "700"), {"tokens": 700}),
        (lambda: tab.go("Measure"), {"page": "Measure"}),
        (lambda: tab.go("Catalog"), {"page": "Catalog"}),
        (lambda: tab.choose("Hardware", "H200 SXM"), {"hardware": "h200-sxm"}),
        (lambda: tab.go("Size"), {"page": "Size"}),
    ]
    now = {"page": "Size", "model": LLAMA, "hardware": "h100-sxm", "users": 8}
    history = [now | {"tokens": 1024, "rate": 20}]
    for step, change in steps:
        step()
        history.append(history[-1] | change)
        shows(tab, **history[-1])
    for place, earlier in enumerate(reversed(history[1:-1])):
        tab.page.go_back()
        shows(tab, **earlier)
        if place in (4, 7):
            tab.page.reload()
            shows(tab, **earlier)
    tab.page.go_forward()
    shows(tab, **history[2])
    tab.type("Input tokens", "300")
    shows(tab, **history[2] | {"tokens": 300})


def test_the_opening_page_hands_its_model_on_and_back_leaves_it(server, visit):
    tab = visit(server)
    expect(tab.answer).to_contain_text("With 32 users")
    tab.go("Plan")
    expect(tab.answer).to_contain_text("plan on")
    expect(tab.selectbox("Model")).to_have_value("Llama-3.1-8B-Instruct")
    tab.press("Open one replica in Size")
    expect(tab.answer).to_contain_text("requests/s it gives")
    for words in ("plan on", "With 32 users"):
        tab.settle()
        tab.page.go_back()
        expect(tab.answer).to_contain_text(words)
    tab.settle()
    tab.page.go_back()
    expect(tab.page).to_have_url("about:blank")


def test_back_and_a_reload_find_the_right_upload(server, visit):
    tab = visit(server)
    tab.page.get_by_text("Files", exact=True).click()
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32}
    answers = []
    for layers, name in ((32, "config.json"), (64, "config (2).json")):
        config = json.dumps({"model_type": "llama", "num_hidden_layers": layers, **sizes})
        tab.upload("config", "config.json", config.encode())
        expect(tab.answer).to_contain_text(f"{name} on")
        answers.append(tab.answer.inner_text())
    tab.settle()
    for step in (tab.page.go_back, tab.page.reload):
        step()
        expect(tab.answer).to_have_text(answers[0])
        expect(tab.selectbox("Model")).to_have_value("config.json")
    stranger = visit(server, link=parse_qsl(urlsplit(tab.page.url).query))
    expect(stranger.page.get_by_role("alert")).to_contain_text("this browser does not have")


def test_the_ticked_plan_joins_a_bill_that_is_saved_whole(server, visit, cli, tmp_path):
    tab = visit(server, "plan", PLAN)
    tab.press("Add to a bill")
    expect(tab.main).to_contain_text("Added Llama-3.1-8B-Instruct 1")
    plans = tab.rows("plans.csv")
    other = next(place for place, row in enumerate(plans) if row["recommended"].lower() != "true")
    tab.tick(other)
    expect(tab.main).to_contain_text(f"Showing plan {other + 1}")
    tab.settle()
    tab.page.reload()
    expect(tab.main).to_contain_text(f"Showing plan {other + 1}")
    tab.settle()
    tab.page.get_by_role("button", name="Add to a bill").dblclick()
    expect(tab.main).to_contain_text("2 workloads on")
    (tmp_path / "saved.json").write_bytes(tab.download("scenario.json"))
    saved = cli("plan", "--scenario", tmp_path / "saved.json", "--json").json()
    assert [row["hardware"] for row in saved] == [plans[n]["hardware"] for n in (1 - other, other)]
    assert shlex.split(saved[1]["launch_command"]) == shlex.split(plans[other]["launch_command"])
    expect(tab.main).to_contain_text(f"{number(saved[0]['total_devices'])} devices cost")


def test_a_double_click_removes_one_entry(serving, visit, slow_runs, tmp_path):
    figures = {"memory_gb_nominal": 64, "bandwidth_gb_s": 2000, "bf16_tflops": 400}
    infercalc.hardware(add=[{"id": f"mine-{number}", **figures} for number in range(3)])
    infercalc.import_files(slow_runs)

    def stored():
        return [each["id"] for each in infercalc.hardware() if each["id"].startswith("mine")]

    with serving(tmp_path, ["infercalc", "dashboard"]) as server:
        tab = visit(server, "catalog")
        remove = tab.page.get_by_role("button", name="Remove from the store")
        expect(remove).to_have_count(3)
        remove.first.dblclick()
        expect(tab.main).to_contain_text("Removed the figures of mine-0")
        tab.settle()
        remove.first.hover()  # a second click that comes after the page has been redrawn
        tab.page.mouse.down(click_count=2)
        tab.page.mouse.up(click_count=2)
        tab.press("Undo")
        expect(tab.main).to_contain_text("Put back the figures of mine-0")
        assert sorted(stored()) == ["mine-0", "mine-1", "mine-2"]

        tab = visit(server, "measure", {"view.runs": "own"})
        expect(tab.answer).to_contain_text("Against your 4")
        tab.tick(0)
        tab.page.get_by_role("button", name="Delete 1 run").dblclick()
        expect(tab.answer).to_contain_text("Against your 3")
        tab.press("Undo")
        expect(tab.answer).to_contain_text("Against your 4")
