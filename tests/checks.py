"""R's answers, as the scripts in reference/ stored them, and how to compare numbers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import medmodels as mm

FOLDER = Path(__file__).parent / "reference"


def cases(name):
    stored = json.loads((FOLDER / f"{name}.json").read_text())["cases"]
    for case in stored:
        case["options"] = case.get("options") or {}
    return [pytest.param(case, id=f"{i}-{case['formula']}") for i, case in enumerate(stored)]


def load(name):
    """A bundled data set, or one that is too large to bundle."""
    path = FOLDER / "data" / f"{name.lower()}.csv.gz"
    return pd.read_csv(path) if path.exists() else mm.datasets.load(name)


def unbundled(name, why):
    """Data that may not be redistributed, from beside the checkout. Without it the test skips."""
    path = Path(__file__).parents[2] / "shared" / "data" / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{why} are not bundled")
    return pd.read_csv(path)


def assert_close(got, want, rtol, label=""):
    """Equal to `rtol`. Values under a thousandth of the largest are judged on that scale."""
    want = np.array(want, dtype=float)
    got = np.asarray(got, dtype=float).reshape(want.shape)
    size = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol * 1e-3 * size, err_msg=label)


def assert_same_fit(fit, other, rtol=1e-8):
    assert fit.nobs == other.nobs
    assert_close(fit.params, other.params, rtol, "params")
    assert_close(fit.bse, other.bse, rtol, "bse")
