import codecs
import csv
import io
import json
import math

import numpy as np
import pandas as pd
import pytest

from infercalc.export import to_csv, to_json
from infercalc_intake.table import read_table


def test_pandas_and_the_csv_module_read_it():
    data = to_csv([{"id": "a", "gain": np.float64(-1.5), "warnings": ["2×", "y"]}, {"fits": True}])
    first, second = csv.DictReader(io.StringIO(data.decode()))
    assert first == {"id": "a", "gain": "-1.5", "warnings": "2x | y", "fits": ""}
    assert second["fits"] == "true"
    assert pd.read_csv(io.BytesIO(data))["gain"][0] == -1.5


def test_other_alphabets_get_the_mark_that_excel_needs():
    data = to_csv([{"id": "模型", "n": math.nan}])
    assert data == codecs.BOM_UTF8 + "id,n\r\n模型,\r\n".encode()
    assert pd.read_csv(io.BytesIO(data))["id"][0] == "模型"


@pytest.mark.parametrize("text", ["=1+1", "+a", "-2+3", "@SUM(A1)", "'=kept", '="a"'])
def test_formulas_stay_text_and_come_back(text):
    data = to_csv([{"id": text, "n": 1}])
    assert next(csv.DictReader(io.StringIO(data.decode())))["id"] == f"'{text}"
    assert read_table(data, "f").rows[0]["id"] == text


def test_json_is_strict():
    result = {"a": np.array([1.0, np.inf]), "b": (np.int64(2), math.nan), "c": np.True_}
    assert json.loads(to_json(result)) == {"a": [1, None], "b": [2, None], "c": True}
