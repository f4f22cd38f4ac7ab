"""The report as its readers meet it: in Chromium, and recalculated by LibreOffice."""

import json
import shutil
import subprocess
from html import unescape

import openpyxl
import pytest

import infercalc
from infercalc import formatting as show

NAME = '=1+1 <img src="x.png" onerror="document.title=1"> {{ 7*7 }} & co'
MODEL = {"model": "Qwen/Qwen3-32B", "hardware": "h100-sxm", "provider": "aws", "months": 12}
SERVICE = MODEL | {"use_case": "chat", "rate": 100, "growth_per_month": 0.05, "discount": 0.1}
SERVICE |= {"hourly_load": [1] * 10 + [4] * 14, "survive": "host"}
WORKLOADS = [
    SERVICE | {"name": NAME},
    MODEL | {"name": "nightly", "requests": 500_000, "deadline_h": 4, "replay": False},
    MODEL | {"name": "*", "rate": 50, "purchase_usd_per_device": 30_000},
]
BILLS = [
    f"usd_{span}{bill}"
    for span in ("per_month", "total")
    for bill in ("", "_autoscaled", "_best_mix")
]


@pytest.fixture
def scenario():
    return json.dumps({"format_version": 2, "workloads": WORKLOADS}).encode()


def recalculated(book, folder):
    """openpyxl saves formulas without their values, so LibreOffice must work them all out."""
    book.save(folder / "bare.xlsx")
    profile = f"-env:UserInstallation={(folder / 'office').as_uri()}"
    convert = [
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        folder / "out",
        folder / "bare.xlsx",
    ]
    subprocess.run(["soffice", profile, *convert], check=True, capture_output=True, timeout=180)
    return openpyxl.load_workbook(folder / "out" / "bare.xlsx", data_only=True)


def totals(book):
    rows = list(book["Summary"].iter_rows(values_only=True))
    top = next(n for n, row in enumerate(rows) if row[0] == "Workload")
    return {row[0]: row[1:7] for row in rows[top + 1 : top + 2 + len(WORKLOADS)]}


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_the_workbooks_formulas_give_the_plans_totals(scenario, tmp_path):
    path = tmp_path / "budget.xlsx"
    plans = infercalc.plan(scenario=scenario, report=path)
    expected = {plan["workload"]: [plan[key] for key in BILLS] for plan in plans}
    expected["Total"] = list(map(sum, zip(*expected.values(), strict=True)))
    assert expected["Total"][3] == pytest.approx(plans[0]["total_usd_total"])
    book = openpyxl.load_workbook(path)
    assert all(cell.startswith("=") for row in totals(book).values() for cell in row)
    assert all(
        cell.data_type == "s" for row in book["Months"] for cell in row if cell.value == NAME
    )
    for read in (openpyxl.load_workbook(path, data_only=True), recalculated(book, tmp_path)):
        assert totals(read) == {name: pytest.approx(row) for name, row in expected.items()}
    for row in book["Prices"].iter_rows(min_row=2):
        for cell in (row[2], row[6], row[9]):  # what is listed, a purchase, and electricity
            if isinstance(cell.value, int | float):
                cell.value *= 2
    doubled = totals(recalculated(book, tmp_path))["Total"]
    assert doubled == pytest.approx([2 * each for each in expected["Total"]])


def test_the_page_stands_alone_and_prints(scenario, tmp_path, browser):
    path, requests = tmp_path / "budget.html", []
    plans = infercalc.plan(scenario=scenario, report=path)
    page = browser.new_page(viewport={"width": 400, "height": 800})
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri(), wait_until="networkidle")
    text = page.inner_text("body")
    assert page.locator("h2").all_inner_texts() == [each["name"] for each in WORKLOADS]
    assert page.locator("img, script, a").count() == 0
    assert page.locator("figure").count() == 8
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert page.pdf().startswith(b"%PDF")
    assert requests == [path.as_uri()]
    assert show.usd(plans[0]["total_usd_total"]) in text
    for plan in plans:
        assert all(show.usd(plan[key]) in text for key in BILLS)
    for key in ("price_source", "price_as_of", "api_source", "api_as_of"):
        assert plans[0][key] in text


def page_of(tmp_path, **inputs):
    plans = infercalc.plan(**inputs, report=tmp_path / "budget.html")
    return plans, unescape((tmp_path / "budget.html").read_text("utf-8"))


def test_what_moves_the_bill_is_what_another_plan_gives(tmp_path):
    asked = {"model": "Qwen/Qwen3-8B", "hardware": "h100-sxm", "usd_per_device_hour": 2}
    asked |= {"replica_rate": 10, "headroom": 0}
    _, page = page_of(tmp_path, **asked, rate=120)
    effects = page[page.index("move the bill most") : page.index("The alternatives")]
    assert effects.count('scope="row"') == 3
    for changed in ({"rate": 90}, {"rate": 150}, {"rate": 120, "replica_rate": 7.5}):
        assert show.usd(infercalc.plan(**asked | changed)[0]["usd_per_month"]) in effects


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({"devices": 8, "hardware": "h20", "provider": "aws"}, "for which there is no price"),
        ({"budget_usd_per_month": 9000, "hardware": "l40s,h100-sxm"}, "As much as the fleet can"),
        (
            {"rate": 5, "replicas": 1, "hardware": "l40s", "ttft_ms": 1},
            "This fleet misses the targets",
        ),
        (
            {"users": 900, "hardware": "l40s,h100-sxm", "hourly_load": range(168)},
            "Hour of the week",
        ),
    ],
)
def test_every_kind_of_question_has_a_report(tmp_path, inputs, said):
    asked = {"model": "Qwen/Qwen3-8B", "use_case": "chat"} | inputs
    page = page_of(tmp_path, **asked)[1]
    assert said in page
    assert "no price a month" not in page
    infercalc.plan(**asked, report=tmp_path / "budget.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "budget.xlsx")
    assert any(said in str(x) for sheet in cells for row in sheet.values for x in row)


def test_a_wrong_name_no_plan_and_an_input_leave_files_alone(cli, tmp_path):
    asked = ("plan", "--model", "Qwen/Qwen3-8B", "--hardware", "l40s", "--rate", 1)
    assert (
        "report: give a file's name that ends in .html or .xlsx"
        in cli(*asked, "--report", "a.pdf").err
    )
    old = tmp_path / "old.html"
    old.write_text("signed")
    assert cli(*asked, "--ttft-ms", 0.01, "--report", old).code == 1
    assert old.read_text() == "signed"
    book, log = openpyxl.Workbook(), tmp_path / "log.xlsx"
    for row in (("time_s", "input_tokens", "output_tokens"), *((n, 100, 10) for n in range(50))):
        book.active.append(row)
    book.save(log)
    before = log.read_bytes()
    assert (
        "is also read as trace" in cli(*asked, "--trace", log, "--no-replay", "--report", log).err
    )
    assert log.read_bytes() == before


@pytest.mark.parametrize("field", ["report", "manifests"])
def test_a_scenario_cannot_name_a_file_to_write(tmp_path, field):
    workload = {"model": "Qwen/Qwen3-8B", "rate": 1, field: str(tmp_path / "x.html")}
    with pytest.raises(infercalc.InputError, match="is not a known field"):
        infercalc.plan(scenario=json.dumps({"format_version": 2, "workloads": [workload]}).encode())


@pytest.mark.parametrize("name", ["<r><t>a</t></r>", "{=A1}", "mailto:a@b.c", "a\x00\x1b\udc80b"])
def test_a_name_stays_text_in_its_cell(tmp_path, name):
    workload = {"name": name, "model": "Qwen/Qwen3-4B", "hardware": "l40s", "rate": 1, "tp": 1}
    scenario = json.dumps({"format_version": 2, "workloads": [workload]}).encode()
    infercalc.plan(scenario=scenario, report=tmp_path / "a.xlsx", manifests=tmp_path / "a.yaml")
    cell = openpyxl.load_workbook(tmp_path / "a.xlsx")["Months"]["B2"]
    assert (cell.data_type, cell.hyperlink) == ("s", None)
    assert cell.value.strip() == (name if name.isprintable() else "a???b")
