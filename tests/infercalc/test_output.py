import json
import math

import pytest

from infercalc import formatting
from infercalc.cli import output
from infercalc_intake.errors import InputError


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (formatting.number, 0.012345, "0.0123"),
        (formatting.number, 12345.6, "12,346"),
        (formatting.number, 99.99, "100"),
        (formatting.number, math.inf, "-"),
        (formatting.compact, 8.03e9, "8.03B"),
        (formatting.gib, 80e9, "74.5 GiB"),
        (formatting.size, 131072, "128 KiB"),
        (formatting.ms, 4500, "4.5 s"),
        (formatting.ms, None, "-"),
        (formatting.percent, 0.612, "61.2%"),
        (formatting.usd, 2.5, "$2.50"),
        (formatting.usd, 0.5, "$0.50"),
        (formatting.usd, 0.00123, "$0.00123"),
        (formatting.usd, None, "no price"),
    ],
)
def test_formatting(show, value, text):
    assert show(value) == text


def test_text_is_not_markup_or_terminal_codes(capsys):
    output.print_table([{"id": "[bold]x[/]\x1b[2J", "n": 1234}], {"id": "id", "n": "n"})
    assert capsys.readouterr().out.splitlines()[-1] == "[bold]x[/]?[2J  1,234"


def test_a_narrow_screen_splits_the_table_and_cuts_nothing(capsys, monkeypatch):
    monkeypatch.setattr(output, "_screen_width", lambda: 60)
    row = {"id": "meta-llama/Llama-3.1-70B-Instruct"} | {f"c{n}": 10**6 + n for n in range(6)}
    output.print_table([row], {key: key for key in row})
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= 60
    assert out.count(row["id"]) == 3
    assert all(f"1,000,00{n}" in out for n in range(6))


def test_json_is_alone_on_stdout_even_if_the_csv_fails(capsys, tmp_path):
    with output.progress("Working") as report:
        report(0.5)
    with pytest.raises(InputError, match="Cannot write"):
        output.emit({"a": 1}, as_json=True, csv=tmp_path, show=pytest.fail)
    assert json.loads(capsys.readouterr().out) == {"a": 1}
