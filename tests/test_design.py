"""Design matrices against R's model.matrix, and the fast fill against formulaic's."""

import re

import formulaic
import numpy as np
import pandas as pd
import pytest
from checks import FOLDER, cases

import medmodels as mm
from medmodels.formula import Grammar, model_frame, new_rows

DATA = pd.read_csv(FOLDER / "design.csv")
NO_OPTIONS = dict.fromkeys(["subset", "offset", "weights", "freq_weights", "env"], None)


def as_r_names(name):
    return (
        re.sub(r"\[(?:T\.)?(.*?)\](?=:|$)", r"\1", name)
        .replace("True", "TRUE")
        .replace("False", "FALSE")
    )


@pytest.mark.parametrize("case", cases("design"))
def test_matrix_equals_r(case):
    x = mm.model_matrix(case["formula"], DATA)
    assert x.index.tolist() == case["rows"]
    np.testing.assert_allclose(x.to_numpy().T, case["columns"], rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    "case",
    [
        c
        for c in cases("design")
        if not re.search(r"[`\"]|\*\*|C\(|cbind|L\)|\.$|\. |poly\(x, 1|ns\(x\)", c.id)
    ],
)
def test_names_are_rs_in_formulaic_style(case):
    names = [as_r_names(name).replace(" ", "") for name in mm.model_matrix(case["formula"], DATA)]
    assert names == [
        n.replace("(Intercept)", "Intercept").replace(" ", "").replace('"', "'")
        for n in case["names"]
    ]


@pytest.mark.filterwarnings("ignore::medmodels.errors.ExtrapolationWarning")
@pytest.mark.parametrize("case", [c for c in cases("design") if "new" in c.values[0]])
def test_learned_terms_replay_as_in_r(case):
    frame = model_frame(Grammar("lm"), case["formula"], DATA, NO_OPTIONS | {"missing": "drop"})
    new = DATA.iloc[[1, 8, 19]].assign(x=[0.5, 4.4, 9.9], heap=[-1, 0.3, 4])
    np.testing.assert_allclose(new_rows(frame, new).x.T, case["new"], rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        "x + z + a",
        "0 + a + b",
        "a * b * g",
        "x * a + x * b",
        "a / x",
        "(a + b + x)**2",
        "C(k) + np.log(x)",
        "C(a, Sum) * x",
        "C(a, Helmert) + C(k, Poly)",
        "C(a, Treatment('q'))",
        "poly(x, 3) * b",
        "bs(x, df=5) + scale(z)",
        "I(x ** 2) + gap",
    ],
)
def test_fill_equals_formulaic(formula):
    theirs = formulaic.model_matrix(formula, DATA)
    ours = mm.model_matrix(f"~ {formula}", DATA)
    assert sorted(ours.columns) == sorted(theirs.columns)
    np.testing.assert_allclose(ours, theirs[ours.columns].astype(float), atol=1e-12)
