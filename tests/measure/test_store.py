import errno
import itertools
import json
import os
import pkgutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from infercalc_intake.errors import InputError
from infercalc_measure import store
from infercalc_measure.measurement import Measurement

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


@pytest.mark.parametrize(("step", "kept"), [("fsync", [1]), ("replace", [1, 2, 3, 4])])
def test_a_killed_writer_stores_all_or_nothing_and_leaves_no_files(step, kept):
    """It dies while it writes its second record, or while it moves that in."""
    store.save([run(1)])
    dies = (
        "import os; from infercalc_measure import store;"
        "from infercalc_measure.measurement import Measurement;"
        f"calls = [os.{step}, lambda *_: os._exit(9)]; os.{step} = lambda *a: calls.pop(0)(*a);"
        f"store.save([Measurement(concurrency=n, **{FIELDS}) for n in (2, 3, 4)])"
    )
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", dies], cwd=root).returncode == 9
    found, problems = store.load()
    assert ([each.concurrency for each in found], problems) == (kept, [])
    assert len(list(store.folder().iterdir())) == len(kept)


def test_only_old_drafts_are_cleared_away():
    store.save([run(1)])
    old, new = store.folder() / ".0123.tmp", store.folder() / ".4567.tmp"
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    store.load()
    assert (old.exists(), new.exists()) == (False, True)


def test_a_full_disk_stores_nothing_and_says_so(monkeypatch):
    room = iter(range(14))

    def fills(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fills)
    with pytest.raises(InputError, match=r"No space left on device\. Nothing was stored"):
        store.save(map(run, range(1, 51)))
    assert list(store.folder().iterdir()) == []


def test_a_damaged_catalog_hides_no_run_and_lets_none_be_imported(cli, home, faults):
    [kept] = store.save([run(1)])
    (home / "catalog.json").write_text('{"format_version": 1, "accel')
    listed, imported = cli("runs"), cli("import", faults / "sheet-long-names.csv")
    assert (listed.code, kept.id in listed.out, "move it away" in listed.err) == (1, True, True)
    assert (imported.code, "move it away" in imported.err) == (2, True)
    assert store.load() == ([kept], [])


@pytest.mark.parametrize(("step", "calls"), [("os.fsync", 3), ("pathlib.Path.replace", 4)])
def test_an_interrupted_save_keeps_none_of_its_runs(monkeypatch, step, calls):
    """While the eight new records are being written, and while they are being moved in."""
    earlier = store.save([run(1)])
    real, count = pkgutil.resolve_name(step), itertools.count()

    def interrupted(*arguments):
        if next(count) == calls:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        store.save(map(run, range(1, 10)))
    assert store.load() == (earlier, [])
    assert len(list(store.folder().iterdir())) == 1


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
