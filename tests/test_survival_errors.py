"""Errors of curves and fits that R lacks or has wrong, against derivatives taken by refitting."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from scipy import integrate, optimize, stats
from survival_data import load

import medmodels as mm

TIMES = [15, 40, 200]
CGD = load("cgd").query("id <= 30").assign(days=lambda d: d["status"] * (1 + d["enum"] % 3))
HEART = load("heart").query("id <= 40")
MARROW = load("marrow").query("id % 3 == 1")
PBC = load("entered").query("id % 8 == 0")
PROFILE = {"z1": [25]}
MULTISTATE = {"id": "id", "istate": "istate"}
SHARED = {"shared": ["transplant -> failed", "recovered -> failed"]}
PATH = pd.DataFrame({"start": [0, 30], "stop": [30, 300], "age": 2, "surgery": [0, 1], "id": 1})


def estimates(curves, times=TIMES):
    table = curves.at(times, extend=True)
    return table.iloc[:, 0], table["se"]


def areas(curves):
    table = curves.rmst(100)
    return table["rmst"], table["se"]


def contrasts(curves):
    table = curves.rmst_difference(100)
    return table["difference"], table["se"]


def coefficients(fit):
    return fit.params, fit.bse


def heart(terms, data, **options):
    return mm.coxph(f"Surv(start, stop, event) ~ {terms} | id", data, weights="w", **options)


def recurrent(terms, data):
    return mm.rates(f"Surv(tstart, tstop, days) ~ {terms}", data, id="id", weights="w")


def marrow(data, **options):
    formula = "Surv(start, stop, state) ~ z1"
    return mm.multistate(formula, data, weights="w", **MULTISTATE, **options)


def states(data, terms="1"):
    return mm.survfit(f"Surv(start, stop, state) ~ {terms}", data, weights="w", id="id")


INTERVALS = (
    "Surv(months %/% 12 * 12, ifelse(status == 0, NA, months %/% 12 * 12 + 12), type='interval2')"
)
TWO = {"age": [-5, 5], "surgery": [0, 1]}
ARMS = {"treat": ["placebo", "rIFN-g"], "age": [10, 10]}
JACKKNIVES = {
    "km difference": (
        HEART,
        lambda d: contrasts(
            mm.survfit("Surv(start, stop, event) ~ transplant | id", d, weights="w")
        ),
    ),
    "fleming": (
        HEART,
        lambda d: estimates(
            mm.survfit("Surv(start, stop, event) ~ 1 | id", d, weights="w", stype=2, ctype=2)
        ),
    ),
    "time in state": (MARROW, lambda d: areas(states(d))),
    "states' difference": (MARROW, lambda d: contrasts(states(d, "z10"))),
    "cox": (HEART, lambda d: estimates(heart("age + strata(surgery)", d).survfit(TWO))),
    "cox, other ties": (HEART, lambda d: estimates(heart("age", d).survfit(TWO, ctype=1))),
    "cox difference": (HEART, lambda d: contrasts(heart("age + surgery", d).survfit(TWO))),
    "path": (HEART, lambda d: estimates(heart("age + strata(surgery)", d).survfit(PATH, id="id"))),
    "tt": (HEART, lambda d: estimates(heart("tt(age > 0, log(t)) + age", d).survfit(TWO))),
    "rates": (CGD, lambda d: coefficients(recurrent("treat + tt(age, t)", d))),
    "mean": (CGD, lambda d: estimates(recurrent("treat + tt(treat, t) + age", d).mean(ARMS))),
    "forward": (MARROW, lambda d: estimates(marrow(d).transition_probabilities(PROFILE, start=9))),
    "shared": (MARROW, lambda d: areas(marrow(d, **SHARED).transition_probabilities(PROFILE))),
    "horizon": (
        MARROW,
        lambda d: estimates(
            marrow(d, **SHARED).transition_probabilities(PROFILE, horizon=300, ctype=2)
        ),
    ),
    "crr": (
        PBC,
        lambda d: coefficients(
            mm.finegray("Surv(time, status) ~ age", d, etype=2, weights="w", method="fine-gray")
        ),
    ),
    "intervals": (PBC, lambda d: coefficients(mm.survreg(f"{INTERVALS} ~ age", d, weights="w"))),
}


@pytest.mark.parametrize("name", JACKKNIVES)
def test_robust_errors_are_the_infinitesimal_jackknife(name):
    data, compute = JACKKNIVES[name]
    weights = 1 + data["id"] % 4 / 2
    values, errors = compute(data.assign(w=weights))
    slopes = [
        (compute(data.assign(w=weights * (1 + 1e-6 * (data["id"] == i))))[0] - values) / 1e-6
        for i in data["id"].unique()
    ]
    # Fine and Gray differentiate G as if it were the exponential of a cumulative hazard.
    assert_close(errors, np.linalg.norm(slopes, axis=0), 2e-3 if name == "crr" else 2e-5)


@pytest.mark.parametrize("options", [{}, SHARED, SHARED | {"proportional": False}])
def test_transition_errors_by_the_delta_method(options):
    fit = mm.multistate(
        "Surv(start, stop, state) ~ z1", MARROW, ties="breslow", **MULTISTATE, **options
    )
    moves = [("transplant", "recovered"), ("transplant", "failed"), ("recovered", "failed")]
    order, baselines = ["transplant", "recovered", "failed"], [0, 1, 1 if options else 2]
    rows = [MARROW[MARROW["istate"] == source] for source, _ in moves]
    times = np.unique(MARROW.query("10 < stop <= 60")["stop"])[:, None]
    events = np.zeros((3, len(times)))
    for own, (_, target), baseline in zip(rows, moves, baselines, strict=True):
        events[baseline] += (own["stop"][own["state"] == target].to_numpy() == times).sum(axis=1)

    def probabilities(parameters):
        coef = dict(zip(fit.params.index, parameters, strict=False))
        counts, totals = parameters[len(coef) :].reshape(3, -1), np.full(events.shape, 1e-300)

        def risk(j, z1):
            name = " -> ".join(moves[j])
            return np.exp(coef[f"{name}:z1"] * z1 + coef.get(f"{name}:Intercept", 0))

        for j, own in enumerate(rows):
            at_risk = (own["start"].to_numpy() < times) & (times <= own["stop"].to_numpy())
            totals[baselines[j]] += at_risk @ risk(j, own["z1"].to_numpy())
        steps = np.tile(np.eye(3), (len(times), 1, 1))
        for j, (source, target) in enumerate(moves):
            jumps = risk(j, 25) * (counts * (events > 0) / totals)[baselines[j]]
            steps[:, order.index(source), order.index(target)] += jumps
            steps[:, order.index(source), order.index(source)] -= jumps
        return np.linalg.multi_dot(list(steps))[0]

    point, p = np.append(fit.params, events), len(fit.params)
    slopes = optimize.approx_fprime(point, probabilities, 1e-8)
    variances = np.vecdot(slopes[:, :p] @ fit.cov_params().to_numpy(), slopes[:, :p])
    want = probabilities(point), np.sqrt(variances + slopes[:, p:] ** 2 @ events.ravel())
    assert_close(estimates(fit.transition_probabilities(PROFILE, start=10), 60), want, 1e-4)
    assert_close(estimates(fit.transition_probabilities(PROFILE, horizon=60), 10), want, 1e-4)


def efron(data, columns, coef):
    """The log partial likelihood and its information, from every risk set."""
    x, value, information = data[columns].to_numpy(float), 0, 0
    risks = np.exp(x @ coef)
    for time in data.query("event == 1")["stop"].unique():
        at_risk = ((data["start"] < time) & (time <= data["stop"])).to_numpy()
        died = ((data["stop"] == time) & (data["event"] == 1)).to_numpy()
        value += (x[died] @ coef).sum()
        for step in range(died.sum()):
            shares = risks * (at_risk - died * step / died.sum())
            value -= np.log(shares.sum())
            information += np.cov(x.T, aweights=shares, ddof=0)
    return value, information


def test_firth_maximises_the_penalised_likelihood():
    data = HEART.assign(
        spared=(HEART["event"] == 0) & (HEART["id"] % 3 == 0), stop=HEART["stop"] // 9 + 1
    )
    data = data.assign(start=data["start"] // 9, age=data["age"] / 10)
    fit = mm.coxph("Surv(start, stop, event) ~ age + spared", data, firth=True)

    def loss(coef):
        value, information = efron(data, ["age", "spared"], np.ravel(coef))
        return -value - np.linalg.slogdet(information)[1] / 2

    best = optimize.minimize(loss, [0, 0], tol=1e-9)
    assert_close([*fit.params, fit.llf], [*best.x, -best.fun], 1e-5)
    assert_close(fit.cov_params(), np.linalg.inv(efron(data, ["age", "spared"], best.x)[1]), 1e-5)
    limits = fit.conf_int(method="profile").iloc[1]
    for limit in limits:
        held = optimize.minimize_scalar(lambda age, b=limit: loss([age, b]), (0, 1), tol=1e-6)
        assert 2 * (held.fun - best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-6)
    assert f"{np.exp(limits[1]):.4f}" in str(fit.summary())


@pytest.mark.parametrize("dist", ["saturating", "weibull"])
def test_parametric_fits_with_delayed_entry(dist):
    data = load("entered").query("id % 4 == 0").eval("years = time / 365\nentry = entry / 365")
    fit = mm.survreg("Surv(entry, years, status == 2) ~ edema", data, dist=dist)
    x, start, stop = data[["edema", "entry", "years"]].to_numpy().T

    def hazard(t, point, x):
        eta, second = point[0] + point[1] * x, point[2]
        if dist == "saturating":
            return np.exp(eta) * -np.expm1(-second * t) / second
        return np.exp((np.log(t) - eta) / np.exp(second) - second) / t

    def cumulative(t, point, x):
        return integrate.quad_vec(
            lambda s: t * hazard(s * t + 1e-300, point, x), 0, 1, epsrel=1e-12
        )[0]

    def llf(point):
        exposure = cumulative(stop, point, x) - cumulative(start, point, x)
        return np.log(hazard(stop, point, x))[data["status"] == 2].sum() - exposure.sum()

    point, steps = np.append(fit.params, fit.ancillary["estimate"]), 1e-3 * np.eye(3)
    assert fit.llf == pytest.approx(llf(point), abs=1e-7)
    assert max(abs(llf(point + h) - llf(point - h)) for h in steps) < 1e-6
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    bends = [
        [sum(s * t * llf(point + s * a + t * b) for s, t in signs) for a in steps] for b in steps
    ]
    cov = np.linalg.inv(-np.array(bends) / 4e-6)
    assert_close([*fit.bse, *fit.ancillary["std_error"]], np.sqrt(cov.diagonal()), 1e-3)

    def quantile(at):
        return optimize.brentq(lambda t: cumulative(t, at, 0.5) + np.log(0.7), 0.01, 50, xtol=1e-13)

    for options, function in [
        ({"type": "quantile", "p": 0.3}, quantile),
        ({"type": "survival", "times": 4}, lambda at: np.exp(-cumulative(4, at, 0.5))),
    ]:
        band = fit.predict({"edema": [0.5]}, **options, interval="confidence").iloc[0]
        slopes = optimize.approx_fprime(point, function, 1e-6)
        assert_close(band[:2], [function(point), np.sqrt(slopes @ cov @ slopes)], 1e-3)
        assert fit.predict({"edema": [0.5]}, **options).item() == pytest.approx(band["fit"])


@pytest.mark.parametrize("dist", ["weibull", "lognormal", "loglogistic", "extreme"])
def test_a_mean_is_the_integral_of_the_quantiles(dist):
    fit, row = mm.survreg("Surv(time, status) ~ sex", load("lung"), dist=dist), {"sex": [1]}
    area = integrate.quad(lambda p: fit.predict(row, "quantile", p=p).item(), 0, 1, epsrel=1e-5)[0]
    assert fit.predict(row, "mean").item() == pytest.approx(area, rel=1e-4)


@pytest.mark.parametrize("dist", ["weibull", "lognormal"])
def test_the_deviance_of_an_interval(dist):
    data = PBC.query("status > 0 and months > 12")
    fit = mm.survreg(f"{INTERVALS} ~ age", data, dist=dist)
    low, law = (
        data["months"].iloc[0] // 12 * 12,
        stats.gumbel_l if dist == "weibull" else stats.norm,
    )

    def loss(eta):
        return -np.log(np.diff(law.cdf(np.log([low, low + 12]), eta, fit.scale))[0])

    best = optimize.minimize_scalar(loss, (np.log(low), np.log(low + 1)))
    own = loss(fit.predict(type="lp").iloc[0])
    assert fit.residuals("deviance").iloc[0] ** 2 == pytest.approx(2 * (own - best.fun))


def test_counts_are_repeated_events_in_one_risk_set():
    fit = mm.rates("Surv(tstart, tstop, days) ~ age", CGD, id="id")
    start, stop, age, days = CGD[["tstart", "tstop", "age", "days"]].to_numpy().T
    shares = ((start < stop[:, None]) & (stop[:, None] <= stop)) * np.exp(fit.params.item() * age)
    assert days @ (age - shares @ age / shares.sum(axis=1)) == pytest.approx(0, abs=1e-8)
    assert (fit.n_events, fit.resid.sum()) == pytest.approx((days.sum(), 0), abs=1e-8)


def test_rank_tests_are_score_tests():
    lung = load("lung").assign(time=lambda d: d["time"] + np.arange(228) / 300)
    trend = mm.survdiff("Surv(time, status) ~ ph.ecog + strata(sex)", lung, trend=True)
    cox = mm.coxph("Surv(time, status) ~ ph.ecog + strata(sex)", lung)
    assert (trend.statistic, trend.df) == pytest.approx((cox.tests["statistic"]["Score"], 1))
    formula, options = (
        "Surv(tstart, tstop, status) ~ hos.cat",
        {"id": "id", "weights": "1 + id %% 3"},
    )
    cox = mm.coxph(formula, load("cgd"), ties="breslow", **options)
    test = mm.survdiff(formula, load("cgd"), **options)
    assert test.statistic == pytest.approx(cox.tests["statistic"]["Robust score"])


def test_the_robust_test_of_proportionality_has_its_size():
    rng, statistics = np.random.default_rng(1), []
    for _ in range(200):
        x = rng.integers(2, size=400)
        data = {"t": rng.exponential(np.exp(-x / 2)), "x": x, "w": rng.choice([1, 4], 400)}
        statistics.append(mm.coxph("Surv(t) ~ x", data, weights="w").zph().table["statistic"]["x"])
    assert stats.kstest(statistics, stats.chi2(1).cdf).pvalue > 0.01
