"""The formula language: whatever the text, a design or one of the package's own errors."""

import numpy as np
import pandas as pd
import pytest
from checks import FOLDER, assert_same_fit
from hypothesis import given, settings
from hypothesis import strategies as st

import medmodels as mm
from medmodels.formula.scope import FUNCTIONS
from medmodels.formula.terms import expand, read_formula

DATA = pd.read_csv(FOLDER / "design.csv")
OPERATORS = [*"+-*/:^|&<>~", "**", "%in%", "%%", "%/%", "||", "==", "!="]
ATOMS = [
    *DATA.columns[:-1],
    "`my var`",
    ".",
    "0",
    "1",
    "2",
    "3",
    "0.5",
    "1e400",
    "'p'",
    "TRUE",
    "NA",
    "NULL",
    "Sum",
]
NAMES = [*sorted(name for name in FUNCTIONS if name[0].isalpha()), "offset", "cluster", "tt"]
KEYWORDS = [
    "",
    "",
    "",
    "df=",
    "knots=",
    "levels=",
    "labels=",
    "degree=",
    "base=",
    "Boundary.knots=",
]


def compounds(inner):
    argument = st.tuples(st.sampled_from(KEYWORDS), inner).map("".join)
    return st.one_of(
        st.tuples(inner, st.sampled_from(OPERATORS), inner).map(" ".join),
        st.tuples(st.sampled_from(["(", "I(", "-(", "!(", "c("]), inner, st.just(")")).map("".join),
        st.builds(
            lambda f, args: f"{f}({', '.join(args)})",
            st.sampled_from(NAMES),
            st.lists(argument, max_size=3),
        ),
    )


def design_or_error(formula, errors):
    try:
        x = mm.model_matrix(formula, DATA)
    except errors as error:
        return str(error)
    assert np.isfinite(x.to_numpy()).all()
    assert x.columns.is_unique


@given(
    st.text(max_size=30)
    | st.lists(st.sampled_from([*OPERATORS, *ATOMS, *"(),=[]!`'", "log"])).map(" ".join)
)
@settings(max_examples=1000)
def test_any_text_parses_or_is_a_formula_error(text):
    for formula in (text, f"y ~ {text}"):
        try:
            terms = expand(read_formula(formula), ("x", "my var"))
        except mm.FormulaError:
            continue
        assert str(expand(read_formula(f"y ~ {terms}"))).count("+") <= str(terms).count("+")
        design_or_error(formula, (mm.FormulaError, mm.DataError))


@given(st.recursive(st.sampled_from(ATOMS), compounds, max_leaves=6))
@settings(max_examples=2000)
def test_any_expression_gives_a_design_or_our_error(terms):
    design_or_error(f"y ~ {terms}", (mm.FormulaError, mm.DataError))


@pytest.mark.parametrize(
    ("term", "effects", "groupings", "correlated"),
    [
        ("(x | g)", "x", ["g"], True),
        ("(x || g)", "x", ["g"], False),
        ("(0 + x | g)", "0 + x", ["g"], True),
        ("(1 | a/b)", "1", ["a", "a:b"], True),
        ("(x * z | a:b)", "x + z + x:z", ["a:b"], True),
    ],
)
def test_random_effects_are_parsed(term, effects, groupings, correlated):
    terms = expand(read_formula(f"y ~ 0 + z + {term} + (1 | k)"))
    effect, crossed = terms.random
    assert str(effect.effects) == effects
    assert [":".join(node.text for node in nodes) for nodes in effect.groupings] == groupings
    assert effect.correlated == correlated
    assert (len(terms.products), terms.intercept, crossed.effects.intercept) == (1, False, True)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y x", "Expected an operator"),
        ("y ~ x +", "found the end"),
        ("y ~ log(x", r"Expected '\)'"),
        ("y = x", "to compare"),
        ("y ~ my var", "backticks"),
        ("y ~ 'x'", "backticks"),
        ("~ x", "needs a response"),
        ("y ~ x ~ z", "one ~"),
        ("y ~ x | a | b", "at most one single bar"),
        ("y ~ x || a", "at most one single bar"),
        ("y ~ x | a + z", "bar comes after all the terms"),
        ("y ~ (1 | a) | a", "both after the trailing bar"),
        ("y ~ cluster(b) | a", "subject once"),
        ("y ~ x:(1 | a)", "interaction"),
        ("y ~ x:offset(z)", "interaction"),
        ("y ~ x + strata(a)", r"lm cannot use strata\(a\)"),
        ("y ~ pspline(x)", "lm cannot use"),
        ("y ~ tt(x)", "lm cannot use"),
        ("y ~ x + us(k | a)", "lm cannot use"),
        ("Censored(y, left=flag) ~ x", "cannot use Censored"),
        ("Surv(x, flag) ~ z", "one column of numbers"),
        ("y ~ 2 * x", r"I\(\)"),
        ("y ~ x^0.5", "whole number"),
        ("y ~ I(1 < x < 5)", "chained"),
        ("y ~ dose.gm", "Did you mean 'dose.mg'"),
        ("y ~ . - dose.gm", "no column 'dose.gm'"),
        ("y ~ lg(x)", "Did you mean 'log'"),
        ("y ~ ns(x, dof=3)", "dof"),
        ("y ~ I(a == c('p', 'q'))", "%in%"),
        ("y ~ relevel(factor(k), 2)", "both a position and a label"),
    ],
)
def test_errors_name_the_cause(formula, message):
    with pytest.raises(mm.FormulaError, match=message):
        mm.lm(formula, DATA)


def test_own_functions_and_constants():
    def shifted(x, by):
        x += by  # must not reach the caller's data
        return x

    env = {"shifted": shifted, "k0": 3, "knots": np.array([3, 5, 7])}
    fit = mm.lm("y ~ shifted(z, by=k0) + ns(x, knots=knots)", DATA, env=env)
    want = mm.lm("y ~ I(z + 3) + ns(x, knots=[3, 5, 7])", DATA)
    assert_same_fit(fit, want)
    assert fit.predict(DATA[:3]).equals(want.predict(DATA[:3]))


def test_text_levels_sort_by_letter_and_ordered_categoricals_compare():
    data = {
        "g": ["b", "C", "a"],
        "s": pd.Categorical(["low", "high", "mid"], ["low", "mid", "high"], True),
    }
    assert mm.model_matrix("~ g + s + I(s >= 'mid')", data).to_dict("list") == {
        "Intercept": [1, 1, 1],
        "g[T.b]": [1, 0, 0],
        "g[T.C]": [0, 1, 0],
        "s[T.mid]": [0, 0, 1],
        "s[T.high]": [0, 1, 0],
        "I(s >= 'mid')[T.True]": [0, 1, 1],
    }


def test_thousands_of_terms():
    data = {f"v{j}": [j, 0] for j in range(3000)}
    assert mm.model_matrix("~ 0 + " + " + ".join(data), data).iloc[0].tolist() == list(range(3000))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA[:0], {}, "no rows"),
        (DATA.assign(x=np.nan), {}, "Every value of 'x' is missing"),
        (DATA.assign(x=np.inf), {}, "x is infinite"),
        (DATA.rename(columns={"z": "x"}), {}, "Several columns"),
        (DATA.to_numpy(), {}, "must be a pandas frame"),
        ({"y": [1, 2, 3], "x": [1, 2]}, {}, "one length"),
        (DATA, {"subset": "x"}, "true or false"),
        (DATA, {"subset": [True]}, "24 rows"),
        (DATA, {"weights": DATA["x"][::-1]}, "index of weights"),
        (DATA, {"weights": "z"}, "negative"),
        (DATA, {"freq_weights": "x"}, "not a whole number"),
        (DATA, {"missing": "omit"}, "'drop', 'raise'"),
    ],
)
def test_bad_data(data, options, message):
    with pytest.raises(mm.DataError, match=message):
        mm.lm("y ~ x", data, **options)


@pytest.mark.parametrize(
    "test", ["q <= 0.2", "q != 0.2", "q %in% c(0.1, 0.3)", "cut(q, c(-1, 0.2, 1), FALSE) == 1"]
)
def test_float32_compares_as_it_prints(test):
    narrow, wide = (
        mm.model_matrix("~ 1", {"q": q}, subset=test)
        for q in (np.float32(DATA["k"] / 10), DATA["k"] / 10)
    )
    assert narrow.index.equals(wide.index)


@pytest.mark.parametrize("test", ["flag != 'FALSE'", "word == TRUE", "kind == 1", "word %in% TRUE"])
def test_spellings_of_true(test):
    data = DATA.assign(
        word=DATA["flag"].astype(str).str.upper(), kind=DATA["flag"].astype("category")
    )
    assert mm.model_matrix("~ 1", data, subset=test).index.equals(DATA.index[DATA["flag"]])


def test_round_as_in_r():
    x = mm.model_matrix("~ 0 + round(q, 1)", {"q": [0.15, 0.25, 0.35, 1.15, 8.95, -4.35]})
    assert x.iloc[:, 0].tolist() == [0.1, 0.2, 0.3, 1.1, 8.9, -4.3]


def test_series_are_never_matched_against_their_index():
    shuffled = DATA["x"][::-1]
    for data, env in [({"y": DATA["y"], "v": shuffled}, None), (DATA, {"v": shuffled})]:
        with pytest.raises(mm.DataError, match="index"):
            mm.lm("y ~ v", data, env=env)


def test_names_keep_their_meaning_in_a_prediction():
    env = {"origin": 5}
    fit = mm.lm("y ~ I(T * (x - origin)) + as.numeric(k)", DATA.assign(T=DATA["z"]), env=env)
    env["origin"] = 1
    new = DATA.assign(T=DATA["z"], origin=0, k=pd.Categorical(DATA["k"]))
    assert fit.predict(new).equals(fit.fittedvalues)
    with pytest.raises(mm.FormulaError, match="no column 'T'"):
        fit.predict(DATA)


@pytest.mark.parametrize(
    "term", ["as.numeric(factor(a))", "I(a == 'p')", "factor(a, labels = 1:3)"]
)
def test_unseen_label_inside_an_expression(term):
    with pytest.raises(mm.DataError, match="'P'.*known levels are 'p', 'q', 'r'"):
        mm.lm(f"y ~ {term}", DATA).predict({"a": ["P"]})


def test_long_numbers_stay_distinct_labels():
    x = mm.model_matrix("~ base::factor(site)", {"site": [10**15, 10**15 + 1]})
    assert x.columns[1] == "factor(site)[T.1000000000000001]"
