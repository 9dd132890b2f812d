"""Nonlinear mixed models, against R and against the linear models that they contain."""

import pickle

import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit, cases
from scipy import stats
from test_lmec import BOTH, decline

import medmodels as mm
from medmodels.formula import evaluate
from medmodels.formula.syntax import parse
from medmodels.formula.tape import record
from medmodels.numerics._curve import Curve

ORAL = "conc ~ SSfol(Dose, Time, lKe, lKa, lCl)"
VARYING = "lKa + lCl ~ 1 | Subject"


@pytest.fixture
def theoph():
    return mm.datasets.load("theoph").assign(heavy=lambda d: np.where(d["Wt"] > 70, "yes", "no"))


@pytest.mark.parametrize("case", cases("nlme"))
def test_it_equals_r(case):
    want, fit = (
        case["want"],
        mm.nlme(case["formula"], mm.datasets.load(case["data"]), **case["options"]),
    )
    assert fit.converged
    for name in ("params", "bse", "llf", "aic", "bic", "cov_re"):
        assert_close(getattr(fit, name), want[name], 2e-4, name)
    assert fit.scale**0.5 == pytest.approx(want["sigma"], 1e-5)
    (effects,), rows = fit.random_effects.values(), want["rows"]
    assert_close(
        effects.loc[list(map(int, want["ranef"]["levels"]))], want["ranef"]["effects"], 1e-3
    )
    assert_close(fit.fittedvalues.iloc[rows["at"]], rows["fitted"], 1e-4)
    assert_close(fit.predict(effects="zero").iloc[rows["at"]], rows["typical"], 1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "a * exp(-b * x) - a / (1 + (x / b)^a) + sqrt(a) * log(b + x, 3)",
        "-log10(a) + log2(b) * expm1(a * x) / log1p(b) + qlogis(plogis(a) * pnorm(b * x))",
        "sin(a * x) * cos(b) + tan(a) + tanh(b * x) + np.arctan(x) * atan(a) + abs(a - x)",
        "pmin(a, x) + pmax(b * x, 1) + ifelse(x > a, log(x - a), b) + (x <= b) * a + (a >= x)",
        "b",
    ],
)
def test_a_tape_has_the_value_and_the_gradient_of_its_expression(text):
    data, point = {"x": np.linspace(0, 2, 9)}, np.array([0.6, 1.3])
    tape = record(parse(text), ["a", "b"], lambda node: node.value)

    def direct(own):
        return evaluate(f"0 * x + {text}", data, dict(zip("ab", own, strict=True)))

    inputs = np.reshape([evaluate(node.text, data, None) for node in tape.inputs], (-1, 9))
    curve = Curve(tape, inputs.T.copy())
    assert_close(curve.evaluate(np.tile(point, (9, 1))), direct(point), 1e-12)
    slopes = [(direct(point + step) - direct(point - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert_close(curve.slopes.T, slopes, 1e-5)


@pytest.mark.parametrize(
    ("response", "method"), [("y", None), (BOTH, "lindstrom-bates"), (BOTH, "ml")]
)
def test_a_linear_mean_gives_the_linear_model(response, method):
    data = decline()
    want = mm.lmec(f"{response} ~ arm + t + (t | id)", data)
    start = {"a": 1, "b": 1}
    for formula, fixed, random in (
        ("a + b * t", "a ~ arm", "~ 1 | id"),
        ("a + b * t", "a ~ arm", "a ~ t | id"),
    ):
        fit = mm.nlme(
            f"{response} ~ {formula}", data, fixed=fixed, random=random, start=start, method=method
        )
        assert list(fit.params.index) == ["a.Intercept", "a.arm", "b"]
        sds = np.sqrt(np.diag(want.cov_re))
        assert (
            np.abs((fit.cov_re.to_numpy() - want.cov_re) / np.outer(sds, sds)).max(axis=None) < 5e-4
        )
        for name in ("params", "llf", "df"):
            assert_close(getattr(fit, name), getattr(want, name), 5e-4, name)
        # By ML the two fits have different rules, each good to 2e-5 in a subject's log-likelihood.
        # A posterior mean may then be off by the root of that, in SDs.
        limit = want.scale**0.5 * (2e-5**0.5 if method == "ml" else 1e-5)
        for name in ("imputed", "fittedvalues"):
            assert (getattr(fit, name) - getattr(want, name)).abs().max() < limit
        assert_close(
            fit.bse,
            want.bse * (240 / 237) ** (0.5 * (method != "ml")),
            5e-4,
        )
        assert_close(
            [fit.icc(), fit.caic(), *fit.rsquared()],
            [want.icc(), want.caic(), *want.rsquared()],
            5e-4,
        )


def test_a_censored_fit_is_the_linear_fit_of_its_own_linearisation():
    rng, days = np.random.default_rng(0), np.tile([0, 2, 7, 10, 14, 28, 56, 84], 40)
    p, q = rng.normal([11.7, 7.6], [1.2, 1.5], (40, 2)).repeat(8, axis=0).T
    load = np.log10(np.exp(p - 0.35 * days) + np.exp(q - 0.025 * days)) + rng.normal(0, 0.3, 320)
    data = pd.DataFrame({"patid": np.arange(320) // 8, "day": days, "log10_rna": load})
    formula = "Censored(log10_rna, below=2) ~ log10(exp(p - r * day) + exp(q - s * day))"
    start = {"p": 11, "r": 0.4, "q": 7, "s": 0.03}
    fit = mm.nlme(formula, data, random="p + q ~ 1 | patid", start=start, method="lindstrom-bates")
    own, day = fit.predict(type="parameters"), data["day"]
    fast = 1 / (1 + np.exp(own["q"] - own["p"] + (own["r"] - own["s"]) * day))
    x = pd.DataFrame({"p": fast, "r": -day * fast, "q": 1 - fast, "s": day * (fast - 1)}) / np.log(
        10
    )
    rows = data.join(x).assign(rest=fit.fittedvalues - (x * own).sum(axis=1))
    formula = "Censored(log10_rna, below=2) ~ 0 + p + r + q + s + (0 + p + q | patid)"
    want = mm.lmec(formula, rows, offset="rest")
    assert_close([*fit.params, fit.llf], [*want.params, want.llf], 1e-4)
    assert_close(fit.random_effects["patid"], want.random_effects["patid"], 2e-3)


@pytest.mark.parametrize("limit", [0, 60])
def test_ml_is_the_maximum_of_a_dense_likelihood(limit):
    data = mm.datasets.load("orange")
    formula = f"Censored(circumference, below={limit}) ~ exp(a) * plogis((age - 100 * m) / 100 / s)"
    fit = mm.nlme(formula, data, random="a ~ 1 | Tree", start={"a": 5, "m": 7, "s": 3}, method="ml")
    y, age = (data[name].to_numpy().reshape(5, 7, 1) for name in ("circumference", "age"))
    u = np.linspace(-6, 6, 3001)

    def joint(point):
        a, m, s, spread, sd = point
        mean = np.exp(a + spread * u) / (1 + np.exp((m - age / 100) / s))
        terms = np.where(
            y <= limit, stats.norm.logcdf(limit, mean, sd), stats.norm.logpdf(y, mean, sd)
        )
        return np.exp(terms.sum(axis=1)) * stats.norm.pdf(u) * (u[1] - u[0])

    def llf(point):
        return np.log(joint(point).sum(axis=1)).sum()

    best = np.array([*fit.params, fit.cov_re.iloc[0, 0] ** 0.5, fit.scale**0.5])
    assert fit.llf == pytest.approx(llf(best), abs=1e-4)
    steps = np.diag(2e-4 * best)
    curvature = [
        [
            llf(best + a + b) - llf(best + a - b) - llf(best - a + b) + llf(best - a - b)
            for a in steps
        ]
        for b in steps
    ]
    errors = np.sqrt(np.linalg.inv(-np.array(curvature) / 4).diagonal())
    slopes = np.array([llf(best + a) - llf(best - a) for a in steps]) / 2
    assert np.abs(slopes * errors).max() < 5e-3
    assert_close(fit.bse, (errors * steps.diagonal())[:3], 5e-3)
    shares = joint(best) / joint(best).sum(axis=1, keepdims=True)
    assert_close(fit.random_effects["Tree"].loc[[1, 2, 3, 4, 5]], best[3] * shares @ u, 2e-3)
    for value in fit.conf_int(method="profile").loc["s"]:
        held = fit.update(formula.replace("/ s", f"/ {value}"), options={"start": {"a": 5, "m": 7}})
        assert 2 * (fit.llf - held.llf) == pytest.approx(3.8415, abs=2e-3)
    table = fit.variance_components(profile=True)
    assert table["estimate"].between(table["lower"], table["upper"]).all()


def test_the_default_is_ml_only_with_censoring(theoph):
    fit = mm.nlme(ORAL, theoph, random=VARYING)
    assert (fit.method, fit.update("Censored(conc, below=1) ~ .").method) == (
        "lindstrom-bates",
        "ml",
    )
    with pytest.raises(mm.DataError, match="Profile intervals need a likelihood"):
        fit.conf_int(method="profile")


def test_an_empty_cell_has_no_mean(theoph):
    data = theoph.assign(high=theoph["Dose"] > 5)
    with pytest.warns(mm.AliasWarning):
        fit = mm.nlme(ORAL, data, fixed="lCl ~ heavy * high", random=VARYING)
    means = mm.emmeans(fit, ["heavy", "high"], param="lCl").table
    assert means["estimate"].isna().tolist() == [False, False, False, True]


def test_order_units_labels_frequencies_and_starts_change_nothing(theoph):
    fit = mm.nlme(ORAL, theoph, random=VARYING)
    other = theoph.sample(frac=1, random_state=1).assign(
        Subject=lambda d: d["Subject"].map("s{}".format)
    )
    assert_close(fit.update(data=other).resid.sort_index(), fit.resid, 1e-4)
    minutes = fit.update(data=theoph.assign(Time=60 * theoph["Time"], conc=theoph["conc"] / 1e6))
    assert_close(minutes.params + np.log([60, 60, 6e-5]), fit.params, 1e-5)
    for start in ([-2, 1, -3], {"lKa": 1.5}, fit.params):
        assert_same_fit(fit.update(options={"start": start}), fit, 1e-5)
    copies = theoph["Subject"].astype(int) % 3
    repeated = theoph.loc[theoph.index.repeat(copies)]
    repeated["Subject"] = (
        10 * repeated["Subject"].astype(int) + repeated.groupby(level=0).cumcount()
    )
    assert_same_fit(fit.update(options={"freq_weights": copies}), fit.update(data=repeated), 1e-5)
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


@pytest.mark.parametrize("sign", [1, -1])
def test_a_logistic_curve_starts_itself_in_either_direction(sign):
    orange = mm.datasets.load("orange").assign(age=lambda d: 2000 + sign * d["age"])
    fit = mm.nlme("circumference ~ SSlogis(age, top, mid, scal)", orange, random="top ~ 1 | Tree")
    assert_close(fit.params, [191.05, 2000 + sign * 722.56, sign * 344.17], 1e-4)


def test_terms_of_parameters_are_tested_and_averaged(theoph):
    fit = mm.nlme(ORAL, theoph, fixed=["lKe ~ 1", "lKa + lCl ~ heavy"], random=VARYING, method="ml")
    fewer = fit.update(options={"fixed": "lKa ~ heavy"})
    statistic = mm.anova(fewer, fit)["statistic"].iloc[1]
    assert statistic == pytest.approx(2 * (fit.llf - fewer.llf))
    assert mm.drop1(fit, test="lr").loc["lCl.heavy", "statistic"] == pytest.approx(
        statistic, abs=1e-3
    )
    assert_close(mm.anova(fit)["statistic"], fit.tvalues.filter(like="heavy") ** 2, 1e-8)
    with pytest.raises(mm.DataError, match="not nested"):
        mm.anova(fewer, fit.update(options={"fixed": "lKe + lCl ~ heavy"}))
    with pytest.raises(mm.DataError, match="lacks the random effects"):
        mm.anova(fewer, fit.update(options={"random": "lKe + lCl ~ 1 | Subject"}))
    means = mm.emmeans(fit, "heavy", param="lCl")
    new = {"heavy": ["no", "yes"], "Dose": 4, "Time": 1}
    assert_close(
        means.table["estimate"], fit.predict(new, "parameters", effects="zero")["lCl"], 1e-9
    )
    assert means.pairs().table["std_error"].item() == pytest.approx(fit.bse["lCl.heavy[T.yes]"])
    with pytest.raises(mm.DataError, match="param must be one of 'lKe'"):
        mm.emmeans(fit, "heavy")
    with pytest.warns(mm.AliasWarning, match="Wt"):
        twice = fit.update(options={"fixed": "lCl ~ Wt + I(2 * Wt)"})
    assert_close(twice.params.dropna(), fit.update(options={"fixed": "lCl ~ Wt"}).params, 1e-4)


def test_m6_predictions(theoph):
    fit = mm.nlme(ORAL, theoph, random=VARYING)
    assert_close(fit.predict(theoph[::-1])[::-1], fit.fittedvalues, 1e-12)
    draws = fit.simulate(4000, seed=1)
    assert_close(draws.mean(axis=1)[1:11], fit.predict(effects="population")[1:11], 0.03)
    new = pd.DataFrame({"Dose": 4, "Time": [1, np.nan, 8], "Subject": 99})
    band = fit.predict(new, effects="zero", interval="confidence")
    assert band["se"].isna().tolist() == [False, True, False]
    coefs = np.random.default_rng(0).multivariate_normal(fit.params, fit.cov_params(), 20_000)
    ke, ka, cl = np.exp(coefs.T)
    curves = 4 * ke * ka / cl * (np.exp(-8 * ke) - np.exp(-8 * ka)) / (ka - ke)
    assert band["se"][2] == pytest.approx(curves.std(), 0.03)
    with pytest.raises(mm.DataError, match="The fit has no Subject '99'"):
        fit.predict(new)
    assert fit.predict(new[:0], effects="zero").empty
    assert len(fit.plot_subjects("Time")[0].lines[-1].get_xdata()) > 100


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (f"{ORAL} | Subject", {}, "random='a ~ 1 | Subject'"),
        (ORAL, {"random": None}, "random must be one formula"),
        (ORAL, {"random": "pdDiag(lKa ~ 1) | Subject"}, r"with \|\|"),
        (ORAL, {"random": "lka ~ 1 | Subject"}, "no parameter 'lka'"),
        (ORAL, {"random": "lKa ~ 1 | Subject / Dose"}, "one factor"),
        (ORAL, {"fixed": ["lKa ~ Wt", "lKa ~ 1"]}, "twice"),
        (ORAL, {"fixed": "~ Wt"}, "fixed must be"),
        (ORAL, {"fixed": "lCl ~ Wt", "start": [-2, 0, -3]}, "start= as a dict"),
        (
            f"Censored(conc * (Wt < 80), below=1) {ORAL[5:]}",
            {"fixed": "lCl ~ I(Wt >= 80)"},
            "No finite",
        ),
        (ORAL, {"start": [1, 2]}, "one finite number for each"),
        (ORAL, {"start": {"lke": 1}}, "start names 'lke'"),
        (ORAL, {"start": [0, 0, 0]}, "undefined in rows"),
        ("conc ~ SSfol(Time, lKe, lKa, lCl)", {}, "the arguments are Dose, input"),
        ("conc ~ lKa * exp(-lCl * Time)", {}, "Give 'lKa', 'lCl' a value in start="),
        ("conc ~ lKa * exp(-lCl * time)", {"start": [1, 1]}, "no column 'time'"),
        ("conc ~ lKa * round(lCl * Time)", {"start": [1, 1]}, "no derivative"),
        (
            "conc ~ lKa * lCl * Time",
            {"start": {"lKa": 1, "lCl": 1}, "random": "lKa ~ 1 | Subject"},
            "cannot tell",
        ),
        ("conc ~ lKa * exp(lCl * Time)", {"start": [0, 0]}, "does not depend on 'lCl'"),
        ("conc ~ lKa + lCl * heavy", {"start": [1, 1]}, "heavy holds labels"),
        ("conc ~ lKa + lCl * Time^Wt", {"start": {"Wt": 1}}, "both a parameter and a column"),
    ],
)
def test_bad_input_is_named(theoph, formula, options, message):
    with pytest.raises((mm.DataError, mm.FormulaError), match=message):
        mm.nlme(formula, theoph, **{"random": VARYING, **options})
