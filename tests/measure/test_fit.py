"""The shipped profile is what the fit gives, and is as accurate as the docs say."""

import csv
import json

import numpy as np
import pytest

from infercalc_calc.estimate.deploy import Context
from infercalc_calc.profile.coefficients import specs
from infercalc_calc.profile.stored import shipped_profile
from infercalc_hardware.catalog import shipped_catalog
from infercalc_measure.fit import cross_validation as folds
from infercalc_measure.fit.__main__ import set_aside
from infercalc_measure.fit.figures import coefficient_values, log_errors
from infercalc_measure.fit.published_fit import fit_rows, pairs
from infercalc_measure.fit.scorecard import capacity_errors, column
from infercalc_measure.published import ACCURACY, FILES, data_rows, published
from infercalc_measure.rows import to_rows

# The most that each median error may be, with publishers held out. Lower these when the model
# improves. docs/accuracy.md has the figures themselves.
WORST = {
    "steady at a rate": {"capacity": 0.16, "tpot_ms": 0.14, "ttft_ms": 0.31},
    "large models in one pool": {"tpot_ms": 0.2, "output_tok_s": 0.2, "ttft_ms": 0.45},
    "separate pools": {"tpot_ms": 0.18, "output_tok_s": 0.2, "ttft_ms": 0.54},
    "serving_more.csv": {"tpot_ms": 0.2, "output_tok_s": 0.33, "ttft_ms": 0.63},
    "serving.csv": {"tpot_ms": 0.14, "output_tok_s": 0.15, "ttft_ms": 0.32},
}
STATED = json.loads(ACCURACY.read_text())


@pytest.fixture(scope="module")
def rows():
    return to_rows(published(), Context(shipped_catalog(), shipped_profile()))


@pytest.mark.parametrize("name", FILES)
def test_the_shipped_figures_are_those_of_the_reference(reference, name):
    with (reference / name).open(encoding="utf-8") as file:
        theirs = {row["id"]: row for row in csv.DictReader(file)}
    ours = {row["id"]: row for row in data_rows(name)}
    assert ours.keys() == theirs.keys()
    for key, row in ours.items():
        restated = (
            {"cached_share", "max_num_seqs", "max_num_batched_tokens"} if "dp" in row else set()
        )
        assert all(theirs[key][name] == row[name] for name in row.keys() - restated)


def test_the_shipped_profile_is_what_the_fit_gives(rows):
    everything = np.arange(len(rows))
    fitted = fit_rows(rows, everything)
    apart = log_errors(rows, everything, fitted) - log_errors(rows, everything, shipped_profile())
    assert np.nanquantile(np.abs(apart), 0.8) < 0.02, "Run `make fit`."
    assert fitted.measured == shipped_profile().measured


def test_folds_keep_pairs_whole(rows):
    fold_of = dict(zip(pairs(rows), folds.pair_folds(rows), strict=True))
    assert [fold_of[pair] for pair in pairs(rows)] == folds.pair_folds(rows).tolist()
    by_name = {
        (row.model, row.hardware): pair
        for row, pair in zip(rows.measurements, pairs(rows), strict=True)
    }
    assert (
        by_name["meta-llama/Meta-Llama-3-70B", "h100-sxm"]
        == by_name["meta-llama/Llama-3.3-70B-Instruct", "h100-sxm"]
    )


def test_held_out_errors_are_no_worse():
    found = {(row["group"], row["metric"]): row["median"] for row in STATED["scorecard"]}
    for group, limits in WORST.items():
        for metric, most in limits.items():
            assert found[group, metric] <= most, (group, metric)


def test_the_errors_of_the_publishers_set_aside_are_as_stated(rows):
    """One of the many fits of `make fit`, to show that the stated figures are of this code."""
    apart = [
        abs(x["median"] - y["median"])
        for x, y in zip(set_aside(rows), STATED["set_aside"], strict=True)
    ]
    assert np.median(apart) < 0.015, "Run `make fit`."


def test_a_capacity_error_is_that_of_the_rate(rows):
    """A replica on a clock that runs slow holds that much less, at the TPOT of a busy one."""
    index = np.flatnonzero(column("source") == "inferno")
    values = coefficient_values(rows, index, shipped_profile())
    slowed = values * 1.2 ** np.array([spec.costs for spec in specs().values()])
    usual, slow = (capacity_errors(rows, index, each) for each in (values, slowed))
    assert np.count_nonzero(~np.isnan(usual)) == 41
    assert -np.log(2) < np.nanmedian(slow - usual) < -np.log(1.2)


def test_the_fit_itself_keeps_coefficients_physical(rows):
    """Before `bounded` eases them in: a value far past its bound would hide a wrong formula."""
    low, high = np.array([spec.bounds for spec in specs().values()]).T
    fitted = np.exp(
        [shipped_profile().logs(shipped_profile().traits(each.deployment)) for each in rows.setups]
    )
    assert np.mean((low <= fitted) & (fitted <= high)) > 0.97
    assert np.all((low / 2 < fitted) & (fitted < 2 * high))


def test_the_profile_knows_no_model_or_publisher(rows):
    names = {row.model.split("/")[-1] for row in rows.measurements} | {
        row.source for row in rows.measurements
    }
    labels = " ".join(label for each in shipped_profile().factors for label in each.trait)
    assert not [name for name in names - {"gpt-fast"} if name in labels]
