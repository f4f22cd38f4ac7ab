import contextlib
import math
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict

from infercalc_intake.dates import parse_date
from infercalc_intake.errors import InputError
from infercalc_intake.numbers import parse_count, parse_number, parse_tokens
from infercalc_intake.values import Fraction, Positive, PositiveCount, validated


@pytest.mark.parametrize(
    "text", ["1234.5", "1,234.5", "1 234,5", "1.234,5", "1'234.5", "$1,234.50", "1.2345E3", 1234.5]
)
def test_spellings_of_a_number(text):
    assert parse_number(text, "x") == 1234.5


def test_signs_percentages_and_numpy():
    assert [parse_number(x, "x") for x in ("−2", "90%", "0,125", np.int8(3))] == [-2, 0.9, 0.125, 3]


@pytest.mark.parametrize("text", ["", "nan", "inf", "1e999", math.nan, True, None, "1,2,3", [1]])
def test_what_is_not_a_number(text):
    with pytest.raises(InputError, match=r"^rate: "):
        parse_number(text, "rate")


@pytest.mark.parametrize("text", ["1024", "1,024", "1 024", "1024.0", "1k", "1 K", 1024.0, 1024])
def test_spellings_of_a_count(text):
    assert parse_tokens(text, "x") == 1024


def test_only_for_tokens_is_k_1024():
    assert [parse_tokens(text, "x") for text in ("8k", "1.5k", "1M")] == [8192, 1536, 1_048_576]
    assert [parse_count(text, "x") for text in ("8k", "1.5k", "1M")] == [8000, 1500, 1_000_000]


@pytest.mark.parametrize("text", ["1.024", "2.000", "2.5", "-1", "-8k", "k", 10**400, False])
def test_what_is_not_a_count(text):
    with pytest.raises(InputError, match=r"^context: "):
        parse_count(text, "context")


@pytest.mark.parametrize(
    "text",
    [
        "2026-11-28",
        "28.11.2026",
        "11/28/2026",
        "28/11/26",
        "28 Nov 2026",
        "November 28, 2026",
        "2026/11/28",
        "20261128",
        "2026-11-28T10:00:00Z",
        "28-Nov-26",
        "46354",
    ],
)
def test_spellings_of_a_date(text):
    assert parse_date(text, "x") == date(2026, 11, 28)


@pytest.mark.parametrize(
    ("text", "message"),
    [("01/02/2026", "day or the month"), ("Nov 28", "not a date"), ("2026-13-45", "not a date")],
)
def test_a_date_is_never_guessed(text, message):
    with pytest.raises(InputError, match=message):
        parse_date(text, "as_of")


class Load(BaseModel):
    model_config = ConfigDict(extra="forbid")
    tokens: PositiveCount
    rate: Positive = 1
    share: Fraction = 0


def test_models_take_typed_text():
    load = validated(Load, {"tokens": "8k", "rate": "0,5", "share": "25%"})
    assert (load.tokens, load.rate, load.share) == (8000, 0.5, 0.25)


def test_one_error_names_every_bad_field():
    with pytest.raises(InputError) as caught:
        validated(Load, {"rate": "0", "share": True, "token": 1}, "line 3")
    assert str(caught.value) == (
        "line 3: tokens: a value is needed. rate: 0.0 should be greater than 0. "
        "share: True is not a number. 'token' is not a known field. Nearest: tokens."
    )


@given(st.text("0123456789.,-+/:eEkKT Z%$Nov", max_size=22) | st.text() | st.floats())
def test_any_text_gives_a_value_or_our_error(text):
    for parse in (parse_number, parse_count, parse_date):
        with contextlib.suppress(InputError):
            parse(text, "x")
