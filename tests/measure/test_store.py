import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from intake.errors import InputError
from measure import store
from measure.measurement import Measurement

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "stored" / "measurement-v1.json"
FIELDS = {"model": "m", "hardware": "l4", "input_tokens": 8, "output_tokens": 8, "tpot_ms": 5}


def run(users):
    return Measurement(concurrency=users, **FIELDS)


def test_runs_come_back_in_the_order_saved_and_only_once():
    assert store.load() == ([], [])
    assert len(store.save([run(9), run(2), run(9)])) == 2
    assert [added.concurrency for added in store.save([run(2), run(5)])] == [5]
    assert [kept.concurrency for kept in store.load()[0]] == [9, 2, 5]


def test_a_record_of_format_1_still_loads_and_keeps_its_id():
    written_id = json.loads(VERSION_1.read_text())["measurement"]["id"]
    store.folder().mkdir(parents=True)
    (store.folder() / f"{written_id}.json").write_bytes(VERSION_1.read_bytes())
    [kept], problems = store.load()
    assert (kept.rate, kept.ttft_p95_ms, problems) == (4, 90, [])
    assert store.save([kept]) == []


def test_a_damaged_record_is_reported_hides_no_other_and_can_be_mended():
    broken, _ = store.save([run(1), run(2)])
    path = store.folder() / f"{broken.id}.json"
    path.write_bytes(path.read_bytes()[:40])
    kept, [problem] = store.load()
    assert [each.concurrency for each in kept] == [2]
    assert f"--delete {broken.id}" in problem
    assert store.save([run(1)]) == [broken]
    assert store.load()[1] == []


def test_a_newer_record_is_refused_and_left_alone():
    [saved] = store.save([run(1)])
    path = store.folder() / f"{saved.id}.json"
    path.write_text('{"format_version": 2}')
    assert "Upgrade" in store.load()[1][0]
    assert store.save([run(1)]) == []
    assert path.read_text() == '{"format_version": 2}'


def test_a_writer_killed_in_mid_write_leaves_no_half_record():
    store.save([run(1)])
    dies_before_the_move = (
        "import os; from measure import store; from measure.measurement import Measurement;"
        f"os.fsync = lambda _: os._exit(9); store.save([Measurement(concurrency=2, **{FIELDS})])"
    )
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", dies_before_the_move], cwd=root).returncode == 9
    kept, problems = store.load()
    assert ([each.concurrency for each in kept], problems) == ([1], [])


def test_two_writers_at_once_lose_nothing():
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(store.save, [map(run, range(1, 41)), map(run, range(60, 20, -1))]))
    kept, problems = store.load()
    assert (sorted(each.concurrency for each in kept), problems) == (list(range(1, 61)), [])


def test_delete_takes_all_or_none_and_only_ids(home):
    first, second = store.save([run(1), run(2)])
    (home / "catalog.json").write_text("{}")
    with pytest.raises(InputError, match="not known"):
        store.delete([first.id, "../catalog"])
    assert len(store.load()[0]) == 2
    store.delete([first.id])
    assert store.load()[0] == [second]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 450), st.integers(0, 20), st.binary(max_size=8))
def test_any_damage_gives_a_record_or_a_problem(start, length, junk):
    good = VERSION_1.read_bytes()
    store.folder().mkdir(parents=True, exist_ok=True)
    (store.folder() / "a.json").write_bytes(good[:start] + junk + good[start + length :])
    kept, problems = store.load()
    assert len(kept) + len(problems) == 1
