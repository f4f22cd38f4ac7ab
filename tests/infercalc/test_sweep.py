import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import infercalc
from infercalc_measure.published import DATA

ROWS = """id,model,hardware,tp,concurrency,rate,input_tokens,gpu_memory_utilization,tpot_ms
a,Qwen/Qwen3-32B,h100-sxm,2,16,,8192,0.85,999
=1+1,Qwen/Qwen3-32B,h100-sxm,3,16,,1024,0.9,
c,Qwen/Qwen3-8B,l40s,1,,2.5,1024,0.9,
d,Qwen/Qwen3-8B,l40s,1,-1,,1024,0.9,
"""


def test_a_sweep_agrees_with_single_estimates():
    axes = {"tp": [2, 4], "load": ["static", "closed", "saturated"], "concurrency": [1, 64]}
    frame = infercalc.sweep(model="Qwen/Qwen3-30B-A3B", hardware="h100-sxm", **axes)
    assert frame["concurrency"].tolist()[:4] == [1, 64, 1, 64]
    for row in frame.astype(object).where(frame.notna(), None).to_dict("records"):
        one = infercalc.estimate(row["model"], "h100-sxm", **{name: row[name] for name in axes})
        assert row.pop("warnings") == " | ".join(one["warnings"])
        assert row.pop("error") is None
        assert row["output_tok_s_per_device"] == pytest.approx(one["output_tok_s"] / row["tp"])
        del row["frontier"]
        assert row == pytest.approx({name: one[name] for name in row})


def test_the_frontier_is_what_no_row_of_the_same_work_beats():
    """Users beyond `max_num_seqs` repeat a point, and a repeated value repeats a whole curve."""
    frame = infercalc.sweep(
        model="Qwen/Qwen3-8B",
        hardware=["h100-sxm", "h100-sxm", "l4", "nope"],
        tp=[1, 2],
        max_num_seqs=64,
        input_tokens=[256, 4096],
        concurrency=[1, 8, 64, 100, 5000],
    )
    rows = frame[frame["error"].isna()].to_dict("records")
    for row in rows:
        own = row["user_tok_s"], row["output_tok_s_per_device"]
        rivals = {
            (each["user_tok_s"], each["output_tok_s_per_device"])
            for each in rows
            if each["fits"] and each["input_tokens"] == row["input_tokens"]
        } - {own}
        beaten = any(user >= own[0] and device >= own[1] for user, device in rivals)
        assert row["frontier"] == (row["fits"] and not beaten)
    assert 8 <= frame["frontier"].sum() < frame["fits"].sum()
    assert not infercalc.sweep(model="Qwen/Qwen3-32B", hardware="l4")["frontier"].any()


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"concurrency": range(1, 10**6), "input_tokens": range(1, 10**6)}, "limit is 5,000,000"),
        ({"concurrency": range(1, 10**30)}, "limit is 5,000,000"),
        ({"tp": [3, 5]}, "tp: 3"),
        ({"tp": []}, "empty"),
        ({"concurency": 4}, "concurrency"),
    ],
)
def test_bad_sweeps_are_refused(inputs, words):
    with pytest.raises(infercalc.InputError, match=words):
        infercalc.sweep(model="Qwen/Qwen3-8B", hardware="l40s", **inputs)


def test_a_bad_row_gets_an_error_and_the_others_go_on(cli, tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS + "e,Qwen/Qwen3-8B,l40s,1,4,,1,024,0.9,7,8\n")
    run = cli("estimate", "--from", tmp_path / "rows.csv", "--json", "--csv", tmp_path / "out.csv")
    first, bad_layout, by_rate, negative, ragged = run.json()
    assert run.code == 1
    assert first["error"] is by_rate["error"] is None
    assert first["tpot_ms"] < 100
    assert by_rate["ttft_p95_ms"] > by_rate["ttft_p50_ms"]
    assert by_rate["warnings"] == infercalc.estimate("Qwen/Qwen3-8B", "l40s", rate=2.5)["warnings"]
    assert bad_layout["error"].startswith("tp: 3")
    assert negative["error"].startswith("concurrency")
    assert "cells under" in ragged["error"]
    written = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["id"] for row in written] == ["a", "'=1+1", "c", "d", "e"]
    assert float(written[0]["tpot_ms"]) == pytest.approx(first["tpot_ms"])
    assert (written[0]["fits"], written[0]["tp"], written[1]["tpot_ms"]) == ("true", "2", "")


def test_a_european_spreadsheet_gives_the_clean_result():
    saved = ROWS.replace(",", ";").replace("0.", "0,").replace("2.5", "2,5").replace("8192", "8k")
    saved = "Sizing\n\n" + saved.replace("input_tokens", "Input Tokens").replace("\n", "\r\n")
    clean, messy = (infercalc.sweep(text) for text in (ROWS.encode(), saved.encode("utf-16")))
    assert messy.equals(clean)


def test_flags_fill_gaps_and_an_unknown_column_is_pointed_out(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("model,tp,team\nQwen/Qwen3-8B,,a\nQwen/Qwen3-8B,4,b\n")
    run = cli("estimate", "--from", tmp_path / "rows.csv", "--hardware", "l4", "--tp", 2, "--json")
    assert [row["tp"] for row in run.json()] == [2, 4]
    assert "ignored: team." in run.err


def test_a_dataframe_is_a_table_of_scenarios_and_so_are_its_results():
    scenarios = pd.DataFrame({"model": "Qwen/Qwen3-8B", "gpu": "l40s", "users": [4, None]})
    first = infercalc.sweep(scenarios)
    assert first["concurrency"].tolist() == [4, 1]
    assert infercalc.sweep(first)["tpot_ms"].tolist() == pytest.approx(first["tpot_ms"].tolist())
    assert infercalc.sweep(first.assign(tp=2))["devices"].tolist() == [2, 2]
    with pytest.raises(infercalc.InputError, match="a CSV file or a DataFrame"):
        infercalc.sweep([1, 2])


def test_every_published_row_gets_an_answer():
    frame = infercalc.sweep(DATA / "serving.csv")
    assert len(frame) == 1359
    assert (frame[["ttft_ms", "tpot_ms", "output_tok_s"]] > 0).all().all()


@pytest.mark.filterwarnings("ignore:.*these columns are not known")
@given(st.integers(0, len(ROWS)), st.integers(0, 12), st.text(',;"\n-.0179ek ', max_size=6))
def test_damaged_rows_give_a_result_or_our_error(start, cut, junk):
    rows = ROWS.replace("Qwen/Qwen3", "qwen3")  # a damaged id must not send us to the Hub
    try:
        frame = infercalc.sweep((rows[:start] + junk + rows[start + cut :]).encode())
    except infercalc.InputError:
        return
    assert (frame["error"].notna() | frame.get("fits", frame["error"]).notna()).all()
