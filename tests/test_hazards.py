"""Smooth hazards and smooth effects against direct likelihoods, and the recovery of known ones."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from scipy import integrate, stats
from scipy.interpolate import BSpline
from scipy.optimize import minimize

import medmodels as mm
from medmodels.numerics.mixtures import mixture_tail
from medmodels.survival.hare_basis import TIME, Piece
from medmodels.survival.hare_search import Search
from medmodels.survival.surfaces import Spells

PLAIN, ON_X = "Surv(time, status) ~ 1", "Surv(time, status) ~ x"
NEARLY_WEIBULL = pytest.mark.filterwarnings("ignore:The baseline is too nearly")
GRID = np.linspace(0, 12, 2401)
METHODS = [
    {"method": "kernel"},
    {"bandwidth": "global"},
    {"bandwidth": "knn"},
    {"method": "bspline"},
    {"method": "penalized"},
]


def bump(t):
    return 0.2 + 0.6 * np.exp(-((t - 1) ** 2) / 0.5)


def draw(rng, n, level=0.0, speed=0.0, x=0.0):
    """From h(t) = bump(t exp(speed)) exp(level), censored by time 4."""
    areas = integrate.cumulative_trapezoid(bump(GRID), GRID, initial=0)
    times = np.interp(rng.exponential(size=n) * np.exp(speed - level), areas, GRID) / np.exp(speed)
    ends = rng.uniform(1, 4, n)
    return pd.DataFrame({"time": np.minimum(times, ends), "status": times < ends, "x": x})


def covers(band, truth):
    return ((band["lower"] < truth) & (truth < band["upper"])).mean()


@pytest.fixture
def veteran():
    return mm.datasets.load("veteran")


def test_kernel_values_of_the_sheet(veteran):
    plain = mm.hazard(PLAIN, veteran, bandwidth=60, boundary="none")
    assert plain.at(100)["hazard"].item() == pytest.approx(0.007786611, abs=1e-9)


def test_neighbours_set_the_width(veteran):
    events = veteran["time"][veteran["status"] == 1]
    for t in (3, 50.5, 200):
        width = np.sort(abs(events - t))[19]
        near, fixed = (
            mm.hazard(PLAIN, veteran, neighbors=20),
            mm.hazard(PLAIN, veteran, bandwidth=width),
        )
        assert_close(near.at(t), fixed.at(t), 1e-12)


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_a_known_hazard_is_recovered_and_covered(options):
    rng, times = np.random.default_rng(0), np.linspace(0.1, 3, 30)
    bands = [mm.hazard(PLAIN, draw(rng, 1000), **options).at(times) for _ in range(40)]
    assert np.mean([abs(band["hazard"] / bump(times) - 1) for band in bands]) < 0.15
    assert 0.85 < np.mean([covers(band, bump(times)) for band in bands]) < 0.99


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_order_units_frequencies_groups_and_splitting_change_no_hazard(veteran, options):
    counts = veteran["age"] % 2 + 1
    smooth = mm.hazard("Surv(time, status) ~ trt", veteran, freq_weights=counts, **options)
    copies = (
        veteran.loc[veteran.index.repeat(counts)].query("trt == 2").sample(frac=1, random_state=0)
    )
    split = mm.surv_split("Surv(time, status) ~ .", copies, cut=[25, 99])
    other = mm.hazard("Surv(tstart / 7, time / 7, status) ~ 1", split, **options)
    assert_close(other.table / 7, pickle.loads(pickle.dumps(smooth)).table.loc["2"], 1e-5)


def test_bsplines_maximise_the_exact_likelihood():
    data = draw(np.random.default_rng(1), 300)
    smooth = mm.hazard(PLAIN, data, method="bspline", knots=2)
    inner = np.quantile(data["time"][data["status"]], [1 / 3, 2 / 3], method="hazen")
    basis = BSpline(np.r_[[0] * 4, inner, [data["time"].max()] * 4], np.eye(6), 3)
    areas, values = (
        basis.antiderivative()(data["time"]).sum(axis=0),
        basis(data["time"][data["status"]]),
    )
    best = minimize(
        lambda c: areas @ c - np.log(values @ c).sum(),
        np.full(6, 0.3),
        bounds=[(1e-9, None)] * 6,
        tol=1e-14,
    )
    assert_close(smooth.at([0.2, 1, 2])["hazard"], basis([0.2, 1, 2]) @ best.x, 1e-3)
    assert smooth.smoothing["aic"].item() == pytest.approx(2 * best.fun + 12, abs=0.05)


def test_a_log_spline_without_knots_is_gompertz(veteran):
    t, dead = veteran["time"] / 100, veteran["status"]
    best = minimize(
        lambda p: (np.exp(p[0]) * np.expm1(p[1] * t) / p[1] - dead * (p[0] + p[1] * t)).sum(),
        [0, -0.1],
    )
    smooth = mm.hazard(PLAIN, veteran, method="penalized", knots=0)
    assert_close(
        100 * smooth.at([0, 200])["hazard"], np.exp(best.x[0] + best.x[1] * np.array([0, 2])), 1e-4
    )


def test_hare_without_covariates_can_bend_in_time():
    fit = mm.hare("Surv(time, status) ~ 1", mm.datasets.load("veteran"))
    assert list(fit.params.index) == ["Intercept", "(186 - t)+"]
    assert abs(fit.residuals().sum()) < 1e-6


def test_the_tail_of_a_mixture_is_exact():
    for df, x in [
        (1, 0.01),
        (1, 3.84),
        (3, 1.0),
        (10, 200.0),
        (30, 10.0),
        (300, 1.0),
        (300, 320.0),
    ]:
        assert mixture_tail(np.full(df, 0.5), x / 2) == pytest.approx(
            stats.chi2.sf(x, df), rel=1e-8
        )
    want = (np.exp(-5 / 2) - 0.2 * np.exp(-5 / 0.4)) / 0.8  # a sum of two exponentials
    assert mixture_tail(np.array([1, 1, 0.2, 0.2, 0]), 5) == pytest.approx(want, rel=1e-8)


def test_grays_tests_have_their_size():
    rng, values = np.random.default_rng(2), []
    for _ in range(100):
        x = rng.normal(size=200)
        fit = mm.coxph("Surv(time, status) ~ pspline(x)", draw(rng, 200, level=0.7 * x, x=x))
        values.append([fit.spline_tests(test)["p_value"] for test in ("wald", "lr", "score")])
    flat, straight = np.transpose(values)
    assert flat.max() < 1e-3
    assert all(stats.kstest(own, "uniform").pvalue > 0.01 for own in straight)


def test_a_stiff_spline_is_the_line(veteran):
    stiff = mm.coxph("Surv(time, status) ~ pspline(age, lambda=1e9) + karno", veteran, robust=True)
    line = mm.coxph("Surv(time, status) ~ age + karno", veteran, robust=True)
    assert_close(stiff.bse["karno"], line.bse["karno"], 1e-6)
    assert_close(stiff.survfit(veteran[:2]).at(100), line.survfit(veteran[:2]).at(100), 1e-5)
    assert stiff.spline_tests()["p_value"].iloc[0] == pytest.approx(line.pvalues["age"], rel=1e-5)
    with pytest.raises(mm.DataError, match="own linear part"):
        mm.coxph("Surv(time, status) ~ age + pspline(age)", veteran)


def test_a_local_fit_is_a_weighted_cox_fit(veteran):
    fit = mm.local_cox(
        "Surv(time, status) ~ age + strata(trt)", veteran, bandwidth=20, reference=55
    )
    window = veteran.assign(u=veteran["age"] - 55).query("abs(u) < 20")
    plain = mm.coxph(
        "Surv(time, status) ~ u + I(u^2) + strata(trt)", window, weights="1 - (u / 20)^2"
    )
    assert fit.curve().loc[55].tolist() == pytest.approx(
        [0, 0, 0, 0, plain.params["u"], plain.bse["u"]]
    )
    wide = mm.local_cox(
        "Surv(time, status) ~ age", veteran, bandwidth=1e7, degree=1, reference=55
    ).curve()
    line = mm.coxph("Surv(time, status) ~ age", veteran, robust=True)
    assert_close(wide["fit"], (wide.index - 55) * line.params["age"], 1e-7)
    assert_close(wide["se"], abs(wide.index - 55) * line.bse["age"], 1e-7)


def test_a_known_curve_is_covered_by_both_smoothers():
    rng, found = np.random.default_rng(3), []
    for _ in range(40):
        data = draw(rng, 600, level=np.sin(1.5 * (x := rng.uniform(-2, 2, 600))), x=x)
        local = mm.local_cox(ON_X, data, reference=0).curve().drop(0)
        spline = mm.coxph("Surv(time, status) ~ pspline(x, df=0)", data).curve()
        truth = np.sin(1.5 * spline.index) - np.sin(1.5 * x).mean()
        found.append([covers(local, np.sin(1.5 * local.index)), covers(spline, truth)])
    assert (np.mean(found, axis=0) > 0.88).all()


@NEARLY_WEIBULL
@pytest.mark.parametrize("fitter", [mm.extended_hazard, mm.hare])
def test_a_surface_has_the_likelihood_of_its_own_hazard(veteran, fitter):
    veteran["entry"] = veteran["time"] * (veteran["age"] % 3 == 0) / 4
    fit = pickle.loads(
        pickle.dumps(fitter("Surv(entry, time, status) ~ karno + I(celltype == 'adeno')", veteran))
    )
    expected, logs = fit.predict(type="expected"), 0
    for k, row in veteran.iterrows():
        times = np.geomspace(row["entry"] + 1e-9, row["time"], 801)
        hazards = fit.hazard(veteran.loc[[k]], times)["hazard"]
        assert integrate.trapezoid(hazards, times) == pytest.approx(expected[k], rel=1e-3)
        logs += row["status"] * np.log(hazards.iloc[-1])
    assert fit.llf == pytest.approx(logs - expected.sum())
    assert fit.resid.sum() == pytest.approx(0, abs=1e-4)


@NEARLY_WEIBULL
@pytest.mark.parametrize("fitter", [mm.extended_hazard, mm.hare])
def test_order_units_frequencies_and_splitting_change_no_surface(veteran, fitter):
    counts = veteran["age"] % 2 + 1
    fit = fitter("Surv(time, status) ~ karno + trt", veteran, freq_weights=counts)
    copies = veteran.loc[veteran.index.repeat(counts)].sample(frac=1, random_state=0)
    split = mm.surv_split("Surv(time, status) ~ .", copies, cut=[25.5])
    other = fitter("Surv(tstart / 7, time / 7, status) ~ I(2 * karno + 2000) + trt", split)
    assert_close(other.predict(veteran, times=[5, 20]), fit.predict(veteran, times=[35, 140]), 1e-4)


def test_the_extended_model_tells_level_from_speed():
    rng, times, found, covered = np.random.default_rng(4), np.linspace(0.2, 2.5, 12), [], []
    for k in range(20):
        x = rng.normal(size=600)
        fit = mm.extended_hazard(ON_X, draw(rng, 600, 0.5 * x, 0.5 * x * (k % 2), x))
        found.append(fit.tests["p_value"].to_numpy()[[k % 2, 1 - k % 2]])
        assert (abs(fit.params - [0.5, 0.5 * (k % 2)]) < 4 * fit.bse).all()
        covered.append(covers(fit.hazard({"x": [0]}, times), bump(times)))
    true, false = np.transpose(found)
    assert false.max() < 0.01
    assert (true < 0.05).sum() <= 3
    assert np.mean(covered) > 0.85


def test_hare_has_the_fit_of_polspline_on_its_basis(veteran):
    x = np.column_stack(
        [veteran["karno"], veteran["celltype"] == "adeno", veteran["celltype"] == "smallcell"]
    )
    spells = Spells(np.zeros(137), *veteran[["time", "status"]].to_numpy(float).T, np.ones(137))
    karno, adeno, small, time = Piece(0), Piece(1), Piece(2), Piece(TIME, 156)
    terms = [
        [],
        [karno],
        [Piece(0, 20)],
        [adeno],
        [small],
        [small, karno],
        [time],
        [time, karno],
        [time, adeno],
    ]
    stage = Search(x, spells, False, False).fit(list(map(frozenset, terms)), -5 * np.eye(9)[0])
    want = [
        -9.829594,
        0.250329,
        -0.260098,
        2.428228,
        -1.393703,
        0.038667,
        0.024537,
        -0.00043331,
        -0.012464,
    ]
    assert stage.llf == pytest.approx(-699.6227, abs=1e-4)
    assert stage.coef == pytest.approx(want, rel=1e-3)  # polspline stops early
    fit = mm.hare("Surv(time, status) ~ trt + celltype + karno + age + prior", veteran)
    assert fit.bic < mm.survreg(fit.formula, veteran).bic
    assert not fit.is_proportional


def test_the_coefficients_of_hare_are_in_the_callers_units(veteran):
    fit, row = mm.hare("Surv(time, status) ~ celltype + karno", veteran), {"karno": 73, "t": 9}
    total = 0
    for name, coef in fit.params.items():
        for piece in name.split(":"):
            if piece.startswith("("):
                first, second = (float(row.get(word, word)) for word in piece[1:-2].split(" - "))
                coef *= max(first - second, 0)
            else:
                coef *= row.get(piece, piece in ("Intercept", "celltype[T.adeno]"))
        total += coef
    assert fit.hazard({"karno": [73], "celltype": "adeno"}, 9)["hazard"].item() == pytest.approx(
        np.exp(total)
    )


def test_hare_finds_a_change_in_time_and_leaves_noise_out():
    rng, times, covered = np.random.default_rng(5), np.linspace(0.2, 2.5, 12), []
    for k in range(8):
        x = rng.integers(2, size=2000)
        data = draw(rng, 2000, 0.7 * x, 0.7 * x * (k % 2), x).assign(noise=rng.normal(size=2000))
        fit = mm.hare("Surv(time, status) ~ x + noise", data)
        assert fit.is_proportional != k % 2
        assert not fit.params.index.str.contains("noise").any()
        covered.append(covers(fit.hazard({"x": [0], "noise": 0}, times), bump(times)))
    assert np.mean(covered) > 0.7


@pytest.mark.parametrize(
    ("fitter", "terms", "options", "message"),
    [
        (mm.hazard, "1", {"knots": 3, "method": "kernel"}, "not for method='kernel'"),
        (mm.hazard, "1", {"bandwidth": 300}, "half of the limits"),
        (mm.hazard, "1", {"limits": (0, 5000)}, "within follow-up"),
        (mm.hazard, "age", {}, "5 times or more where age"),
        (mm.local_cox, "age + karno", {}, "one numeric term"),
        (mm.local_cox, "age", {"bandwidth": 0.5}, "wider bandwidth"),
        (mm.extended_hazard, "1", {}, "from 1 to 50"),
        (mm.extended_hazard, "I(status == 0)", {}, "No finite estimate"),
        (mm.hare, "age", {"subset": "time < 4"}, "10 times or more"),
        (mm.coxph, "pspline(age)", {"firth": True}, "cannot go with"),
        (mm.coxph, "pspline(age, df=0)", {"weights": "karno"}, "no AIC"),
    ],
)
def test_bad_input_is_named(veteran, fitter, terms, options, message):
    with pytest.raises((mm.DataError, mm.FormulaError), match=message):
        fitter(f"Surv(time, status) ~ {terms}", veteran, **options)


def censored_at_random(rng, times, x):
    ends = rng.uniform(0, 4, len(times))
    return {"time": np.minimum(times, ends), "status": times < ends, "x": x}


@NEARLY_WEIBULL
@pytest.mark.parametrize("inverse", [np.sqrt, np.log1p])
def test_the_extended_tests_have_their_size(inverse):
    rng, fits = np.random.default_rng(8), []
    for _ in range(25):
        x = rng.normal(size=300)
        data = censored_at_random(rng, inverse(rng.exponential(np.exp(-x))), x)
        fits.append(mm.extended_hazard(ON_X, data, knots=2))
    assert sum(fit.tests["p_value"].iloc[0] < 0.05 for fit in fits) <= 4
    if inverse is np.sqrt:  # Weibull
        assert all(fit.bse.isna().all() and fit.warnings for fit in fits)


def test_zph_tests_a_spline_as_its_curve(veteran):
    fit = mm.coxph("Surv(time, status) ~ pspline(karno) + age", veteran)
    veteran["curve"] = fit.curve(at=veteran["karno"])["fit"].to_numpy()
    plain = mm.coxph("Surv(time, status) ~ curve + age", veteran)
    assert_close(fit.zph().table["statistic"], plain.zph().table["statistic"], 0.05)
    assert fit.zph().table["df"].tolist() == [1, 1, 2]


def test_the_unit_of_weights_changes_no_spline_test(veteran):
    formula = "Surv(time, status) ~ pspline(age)"
    weighted = mm.coxph(formula, veteran.assign(w=100.5), weights="w")
    assert_close(
        weighted.spline_tests(), mm.coxph(formula, veteran, robust=True).spline_tests(), 1e-3
    )


def test_a_column_without_events_is_named(veteran):
    lung = mm.datasets.load("lung").assign(z=lambda d: (d["status"] == 1) & (d.index % 4 > 0))
    with pytest.warns(mm.SeparationWarning):
        mm.coxph("Surv(time, status) ~ z + pspline(age, df=0)", lung)
    with pytest.warns(mm.ModelWarning, match="would enter"):
        mm.hare("Surv(time, status) ~ z + sex", lung)


def test_a_local_curve_stays_calm_in_a_sparse_tail():
    x, rng = mm.datasets.load("lung")["meal.cal"].dropna().to_numpy(), np.random.default_rng(1)
    for _ in range(10):
        fit = mm.local_cox("Surv(time) ~ x", {"time": rng.exponential(size=len(x)), "x": x})
        assert fit.curve()["fit"].abs().max() < 1.5


@pytest.mark.parametrize("options", METHODS, ids=str)
@pytest.mark.parametrize("rounded", [np.ceil, np.floor])
def test_whole_years_give_the_hazard(rounded, options):
    times = np.random.default_rng(0).exponential(5, 20_000)
    data = {"time": rounded(np.minimum(times, 9.5)), "status": times < 10}
    assert_close(mm.hazard(PLAIN, data, **options).at([1, 5, 9, 10])["hazard"], [0.2] * 4, 0.15)


def test_hare_does_not_fit_the_grid_of_times(veteran):
    with pytest.raises(mm.DataError, match="add a half"):
        mm.hare("Surv(time %/% 30, status) ~ karno", veteran)
    assert len(mm.hare("Surv(time %/% 30 + 0.5, status) ~ karno", veteran).params) <= 4


def test_a_kernel_refuses_what_it_would_get_wrong():
    times = np.random.default_rng(0).lognormal(0, 2, 2000)
    truth = stats.lognorm(2).pdf([0.1, 1]) / stats.lognorm(2).sf([0.1, 1])
    assert_close(mm.hazard("Surv(t) ~ 1", {"t": times}).at([0.1, 1])["hazard"], truth, 0.15)
    with pytest.raises(mm.DataError, match="too skewed"):
        mm.hazard("Surv(t) ~ 1", {"t": times}, method="kernel")
    entries = 6.0 * (np.arange(2000) % 2)
    with pytest.raises(mm.DataError, match="No one is at risk"):
        mm.hazard("Surv(a, b, b > 0) ~ 1", {"a": entries, "b": entries + times % 3}, bandwidth=1)


def test_a_larger_extended_model_fits_no_worse():
    """Its likelihood has several maxima on these data."""
    terms, veteran = ["karno", "celltype", "age", "trt"], mm.datasets.load("veteran")
    with warnings.catch_warnings(action="ignore", category=mm.ModelWarning):
        formulas = (f"Surv(time, status) ~ {' + '.join(terms[:k])}" for k in range(1, 5))
        assert (np.diff([mm.extended_hazard(own, veteran).llf for own in formulas]) > 0).all()


@pytest.mark.parametrize("method", ["penalized", "kernel"])
@pytest.mark.parametrize("visits", [np.arange(1.0, 41), np.array([2.0, 4, 6, 8, 12, 16, 24, 32])])
def test_events_that_are_found_at_visits(method, visits):
    rng = np.random.default_rng(0)
    found = np.append(visits, np.inf)[visits.searchsorted(rng.exponential(20, 6000))]
    ends = rng.uniform(0, 80, 6000).clip(max=visits[-1])
    data = {"time": np.minimum(found, ends), "status": found <= ends}
    curve = mm.hazard("Surv(time, status) ~ 1", data, method=method).at(np.arange(2.5, 28, 3))
    assert np.allclose(curve["hazard"], 0.05, rtol=0.15)


@pytest.mark.parametrize("shift", [0, 0.5])
def test_rounding_is_no_evidence_of_an_effect_on_time(shift):
    rng, p_values = np.random.default_rng(1), []
    for _ in range(6):
        x = rng.integers(2, size=500)
        times = rng.exponential(12 * np.exp(-0.7 * x))
        data = {"time": np.where(times < 36, np.ceil(times) - shift, 36), "status": times < 36}
        with pytest.warns(mm.ModelWarning, match="nearly Weibull"):
            p_values.append(mm.extended_hazard(ON_X, data | {"x": x}).tests["p_value"])
    assert np.min(p_values) > 0.005


def test_hare_keeps_a_strong_factor_with_few_events():
    fit = mm.hare("Surv(time, status) ~ rx + sex", mm.datasets.load("rats"))
    assert fit.params.filter(like="sex").iloc[0] == pytest.approx(-3.07, abs=0.1)
