"""The shipped profile is what the fit gives, and is as accurate as the docs say."""

import json

import numpy as np
import pytest

from calc.coefficients import specs
from calc.prepared import Context
from calc.profile import shipped_profile
from calc.traits import traits
from hardware.catalog import shipped_catalog
from measure.fit import cross_validation as folds
from measure.fit.accuracy import error_summary
from measure.fit.published_fit import fit_rows, pairs
from measure.fit.solver import log_errors
from measure.published import ACCURACY, published
from measure.rows import to_rows

# The most that each cross-validated error may be: (median, 90th percentile), by row.
# Lower these when the model improves. docs/accuracy.md has the figures themselves.
WORST = {
    "pairs": {"tpot_ms": (0.1, 0.35), "output_tok_s": (0.083, 0.305), "ttft_ms": (0.24, 0.71)},
    "publishers": {"tpot_ms": (0.127, 0.41), "output_tok_s": (0.13, 0.43), "ttft_ms": (0.29, 0.76)},
}


@pytest.fixture(scope="module")
def rows():
    return to_rows(published(), Context(shipped_catalog(), shipped_profile()))


@pytest.fixture(scope="module")
def trials(rows):
    schemes = {
        "pairs": folds.pair_folds(rows),
        "publishers": folds.publisher_folds(rows),
        "vendors": folds.vendor_folds(rows),
    }
    everything = np.arange(len(rows))
    return {
        name: folds.hold_out(rows, everything, each, lambda: None) for name, each in schemes.items()
    }


def test_the_shipped_figures_are_those_of_the_reference(reference):
    from measure.files import read_measurements

    theirs = [
        row.model_copy(update={"note": ""}) for row in read_measurements(reference / "serving.csv")
    ]
    assert theirs == list(published())


def test_the_shipped_profile_is_what_the_fit_gives(rows):
    everything = np.arange(len(rows))
    fitted = fit_rows(rows, everything)
    apart = log_errors(rows, everything, fitted) - log_errors(rows, everything, shipped_profile())
    assert np.nanquantile(np.abs(apart), 0.95) < 0.01, "Run `make fit`."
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


@pytest.mark.parametrize("scheme", WORST)
def test_cross_validated_errors_are_as_stated_and_no_worse(rows, trials, scheme):
    stated = json.loads(ACCURACY.read_text())[scheme]
    for found, claim in zip(error_summary(rows, trials[scheme].errors), stated, strict=True):
        if found["group"] == "all":
            assert found["median"] <= WORST[scheme][found["metric"]][0]
            assert found["p90"] <= WORST[scheme][found["metric"]][1]
            assert found["median"] == pytest.approx(claim["median"], abs=0.01), "Run `make fit`."


def test_the_shipped_ranges_come_from_held_out_errors(rows, trials):
    for tier, ranges in folds.earned_ranges(rows, list(trials.values())).items():
        assert shipped_profile().ranges[tier] == pytest.approx(tuple(ranges), rel=0.05)
    assert all(0.7 <= row["coverage"] <= 0.9 for row in json.loads(ACCURACY.read_text())["ranges"])


def test_coefficients_stay_physical_and_know_no_model_or_publisher(rows):
    for prepared in rows.setups:
        values = shipped_profile().coefficients(traits(prepared.deployment))
        for value, spec in zip(values, specs().values(), strict=True):
            assert spec.bounds[0] * 0.999 <= value <= spec.bounds[1] * 1.001
    names = {row.model.split("/")[1] for row in rows.measurements} | {
        row.source for row in rows.measurements
    }
    labels = " ".join(label for each in shipped_profile().factors.values() for label in each)
    assert not [name for name in names - {"gpt-fast"} if name in labels]
