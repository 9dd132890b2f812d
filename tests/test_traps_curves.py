"""The traps of survival data, in every routine beside `coxph`."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import assert_close
from matplotlib import pyplot

import medmodels as mm

ROWS = {"age": [50, 70], "sex": [1, 2]}


def of_curves(curves, unit):
    table = curves.at(np.array([100, 365]) * unit)
    return [*table.iloc[:, :4].to_numpy().ravel(), *(curves.rmst(300 * unit)["se"] / unit)]


def of_fit(fit):
    return [*fit.params.drop("Intercept", errors="ignore"), *fit.bse]


def coxph(span, data, **options):
    return mm.coxph(f"Surv({span}, died) ~ age + sex", data, **options)


def multistate(span, data, **options):
    return mm.multistate(f"Surv({span}, cause) ~ age + sex", data, **options)


ROUTINES = {
    "km": lambda s, d, u, **o: of_curves(mm.survfit(f"Surv({s}, died) ~ sex", d, **o), u),
    "aj": lambda s, d, u, **o: of_curves(
        mm.survfit(f"Surv({s}, cause) ~ sex", d, censored=0, **o), u
    ),
    "survdiff": lambda s, d, u, **o: [
        mm.survdiff(f"Surv({s}, died) ~ sex", d, rho=1, **o).statistic
    ],
    "zph": lambda s, d, u, **o: coxph(s, d, **o).zph().table["statistic"],
    "curves": lambda s, d, u, **o: of_curves(coxph(s, d, **o).survfit(ROWS), u),
    "tt": lambda s, d, u, **o: of_fit(
        mm.coxph(f"Surv({s}, died) ~ age + tt(sex, t / {u})", d, **o)
    ),
    "survreg": lambda s, d, u, **o: of_fit(mm.survreg(f"Surv({s}, died) ~ age + sex", d, **o)),
    "rates": lambda s, d, u, **o: of_curves(
        mm.rates(f"Surv({s}, died) ~ age + sex", d, **o).mean(ROWS), u
    ),
    "finegray": lambda s, d, u, **o: of_curves(
        mm.finegray(f"Surv({s}, cause) ~ age + sex", d, **o).survfit(ROWS), u
    ),
    "multistate": lambda s, d, u, **o: of_curves(
        multistate(s, d, **o).transition_probabilities(ROWS), u
    ),
}
FITTERS = {
    "survreg": mm.survreg,
    "rates": mm.rates,
    "finegray": mm.finegray,
    "multistate": mm.multistate,
}


@pytest.fixture
def lung():
    data = mm.datasets.load("lung").assign(id=range(228), start=0, died=lambda d: d["status"] - 1)
    return data.assign(cause=data["died"] * (1 + (data["id"] % 3 == 0)), w=1 + data["id"] % 4)


@pytest.fixture(params=ROUTINES)
def routine(request):
    def run(span, data, unit=1, **options):
        return np.array(ROUTINES[request.param](span, data, unit, **{"id": "id"} | options))

    return run


def split(data, cuts):
    pieces = mm.surv_split("Surv(start, time, cause) ~ .", data, cuts, censored=0)
    return pieces.assign(cause=pieces["cause"].astype(int), died=pieces["cause"] != "0")


@pytest.mark.parametrize("fitter", [mm.survfit, mm.survdiff, mm.survreg])
def test_s1_status_codes(fitter, lung):
    assert "status = 2" in str(fitter("Surv(time, status) ~ sex", lung).summary())
    with pytest.raises(mm.DataError, match="codes 0, 1, 2.*cause == 2.*competing risks"):
        fitter("Surv(time, cause) ~ sex", lung)
    with pytest.raises(mm.DataError, match="Say which is the event"):
        fitter("Surv(time, end) ~ sex", lung.assign(end=lung["died"].map({0: "well", 1: "dead"})))


def test_s1_causes(lung):
    named = lung.assign(cause=lung["cause"].map({0: "alive", 1: "cancer", 2: "other"}))
    with pytest.raises(mm.DataError, match="censored="):
        mm.finegray("Surv(time, cause) ~ sex", named)
    with pytest.raises(mm.DataError, match="Did you mean 'alive'"):
        mm.finegray("Surv(time, cause) ~ sex", named, censored="Alive")
    with pytest.raises(mm.DataError, match="censored="):
        mm.finegray("Surv(time, status) ~ sex", lung)
    fit = mm.finegray("Surv(time, cause) ~ sex", named, censored="alive")
    assert_close(fit.params, mm.finegray("Surv(time, cause) ~ sex", lung).params, 1e-12)
    assert "where cause = cancer" in str(fit.summary())
    assert "status = 2" in str(mm.rates("Surv(time, status) ~ sex", lung, id="id").summary())


def test_s2_rounding_does_not_break_ties(routine, lung):
    entry = lung["age"] + lung["id"] / 229
    years = lung.assign(time=(entry + lung["time"] / 365.25) - entry)
    assert_close(routine("time", years, 1 / 365.25), routine("time", lung), 1e-8)


@pytest.mark.parametrize("name", FITTERS)
def test_s3_a_group_without_events(name, lung):
    lung["spared"] = ((lung["died"] == 0) & (lung["id"] % 3 == 0)).astype(int)
    span = "Surv(time, died)" if name in ("survreg", "rates") else "Surv(time, cause)"
    with pytest.warns(mm.SeparationWarning, match="spared"):
        fit = FITTERS[name](f"{span} ~ sex + spared", lung, id="id")
    is_spared = fit.params.index.str.endswith("spared")
    assert np.isinf(fit.params[is_spared]).all()
    assert fit.bse.isna().tolist() == is_spared.tolist()
    if name != "finegray":  # there, the spared still tell of the censoring
        rest = FITTERS[name](f"{span} ~ sex", lung, id="id", subset="spared == 0")
        assert_close(fit.params[~is_spared], rest.params, 1e-6)
    with pytest.raises(mm.DataError, match="no events"):
        FITTERS[name](f"{span} ~ sex", lung, id="id", subset="died == 0")


def test_s3_a_curve_without_events(lung):
    curves = mm.survfit("Surv(time, died) ~ died", lung)
    assert curves.at(500).iloc[0, :4].tolist() == [1, 0, 1, 1]
    assert np.isnan(curves.median[0])
    with pytest.raises(mm.DataError, match="no events"):
        mm.survdiff("Surv(time, died) ~ sex", lung, subset="died == 0")


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_s4_splitting_rows_changes_nothing(routine, lung, options):
    lung["start"] = np.where(lung["id"] % 2, lung["time"] // 3, 0)
    pieces = split(lung, [11, 53, 310, 444]).sample(frac=1, random_state=0)
    assert_close(*(routine("start, time", data, **options) for data in (pieces, lung)), 1e-8)


def test_s4_counts_at_risk_and_censored(lung):
    lung["start"] = np.where(lung["id"] % 2, lung["time"] // 3, 0)
    times = np.array([0, 100.5, 53, 2000])
    table = mm.survfit("Surv(start, time, died) ~ 1", split(lung, [53, 310]), id="id").at(times)
    at_risk = [((lung["start"] < max(t, 1e-9)) & (t <= lung["time"])).sum() for t in times]
    assert table["n_risk"].tolist() == at_risk
    assert table[["n_event", "n_censor"]].sum().tolist() == [165, 63]


@pytest.mark.parametrize(
    ("cuts", "drift"),
    [("shared", "2000"), ("shared", "1000 * start"), ("own", "2000"), ("own", "2 * start")],
)
def test_s5_a_drifting_covariate(lung, drift, cuts):
    pieces = split(lung, np.arange(50, 1100, 50))
    if cuts == "own":  # one row that spans all the cuts leaves no blocks to centre
        pieces = pd.concat(
            [pieces, lung[:1].assign(id=-1, time=1100, died=False, sex=-1e3, cause=0)]
        )
    plain = pieces.assign(x=pieces["sex"])
    drifting = pieces.assign(x=pieces["sex"] + pieces.eval(drift) + 2e6 * (pieces["id"] < 0))
    if cuts == "own":
        plain = plain[:-1]
    for compute in (
        lambda d: of_fit(
            mm.coxph("Surv(start, time, died) ~ x + tt(age, t)", d, id="id", robust=True)
        ),
        lambda d: mm.coxph("Surv(start, time, died) ~ x", d).residuals("schoenfeld"),
        lambda d: mm.coxph("Surv(start, time, died) ~ x", d).zph("log").table["statistic"],
        lambda d: of_fit(mm.rates("Surv(start, time, died) ~ x", d, id="id")),
    ):
        assert_close(compute(drifting), compute(plain), 1e-6)


def test_s6_impossible_intervals(routine, lung):
    pieces = split(lung, [100])
    with pytest.raises(mm.DataError, match=r"not after the start time in row 3 \(id '1'\)"):
        routine("start, time", pieces.assign(time=pieces["time"].mask(pieces.index == 3, 100)))
    with pytest.raises(mm.DataError, match=r"overlap in rows 2, 3 \(id '1'\)"):
        routine("start, time", pieces.assign(start=pieces["start"].mask(pieces.index == 3, 90)))
    with pytest.raises(mm.DataError, match="negative in row 5"):
        routine("time", lung.assign(time=lung["time"].mask(lung.index == 5, -99)))


def test_s6_times_of_zero_and_below(lung):
    shifted = lung.assign(time=lung["time"] - 5)
    assert mm.survfit("Surv(time, died) ~ 1", shifted).at(0)["survival"].item() == pytest.approx(
        227 / 228
    )
    with pytest.raises(mm.DataError, match="at time zero in row 56"):
        mm.survreg("Surv(time, died) ~ sex", shifted)
    fit = mm.survreg("Surv(time, died) ~ sex", lung, dist="gaussian")
    assert_close(fit.update("Surv(time - 500, died) ~ .").params, fit.params - [500, 0], 1e-9)
    more = pd.concat([lung, lung[:3].assign(time=0, died=0)])
    for dist in ("weibull", "lognormal", "saturating"):
        fits = (mm.survreg("Surv(time, died) ~ sex", data, dist=dist) for data in (more, lung))
        assert_close(*map(of_fit, fits), 1e-7)


def test_s7_the_argument_says_what_weights_are(routine, lung):
    weighted = routine("time", lung, weights="w")
    for factor in (10, 1e-6):
        assert_close(routine("time", lung, weights=lung["w"] * factor), weighted, 1e-8)
    copies = lung.loc[lung.index.repeat(lung["w"])].assign(id=lambda d: range(len(d)))
    assert_close(routine("time", lung, freq_weights="w"), routine("time", copies), 1e-8)


def test_data_as_typed(routine, lung):
    before, want = lung.copy(), routine("time", lung)
    typed = lung.assign(id=lung["id"].map("P{}".format))
    holed = pd.concat([typed, typed[:2].assign(sex=np.nan, id="")]).sample(frac=1, random_state=1)
    for data in (holed, holed.convert_dtypes(dtype_backend="pyarrow"), pl.from_pandas(typed)):
        assert_close(routine("time", data), want, 1e-8)
    pd.testing.assert_frame_equal(lung, before)
    with pytest.raises(TypeError, match="Did you mean 'weights'"):
        routine("time", lung, weight="w")


@pytest.mark.parametrize("fitter", [mm.survfit, mm.survdiff])
def test_groups_as_typed(fitter, lung):
    arm = lung["sex"].map({1: "<b>", 2: "$x^$"})
    with pytest.raises(mm.DataError, match="'<B>'"):
        fitter("Surv(time, died) ~ arm", lung.assign(arm=arm.mask(lung.index == 0, "<B>")))
    found = fitter("Surv(time, died) ~ arm", lung.assign(arm=arm))
    assert "<b>" not in pickle.loads(pickle.dumps(found))._repr_html_()
    with nullcontext() if fitter is mm.survfit else pytest.raises(AttributeError):
        found.plot().figure.canvas.draw()
    pyplot.close("all")


@pytest.mark.parametrize("term", ["tt(sex, t^0)", "tt(sex, t) + tt(sex, 2 * t + 1)"])
def test_d8_a_function_of_time_that_adds_nothing(lung, term):
    with pytest.warns(mm.AliasWarning, match=r"tt\(sex.*collinear with .*'sex'"):
        fit = mm.coxph(f"Surv(time, died) ~ sex + {term} + age", lung)
    assert fit.params.isna().sum() == 1
    assert fit.converged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: mm.coxph("Surv(time, died) ~ tt(age)", d), "give tt="),
        (lambda d: mm.coxph("Surv(time, died) ~ tt(age, time)", d), "called t, not time"),
        (
            lambda d: mm.coxph("Surv(time, died) ~ tt(age)", d, tt=lambda x, t: x * (t - t.mean())),
            "by itself",
        ),
        (lambda d: mm.coxph("Surv(time - 5, died) ~ tt(age, log(t))", d), "undefined at t = 0"),
        (lambda d: mm.coxph("Surv(time, died) ~ sex:tt(age, t)", d), "cannot interact"),
        (lambda d: mm.coxph("Surv(time, died, type='left') ~ age", d), "only survreg"),
        (lambda d: mm.coxph("Surv(time, died) ~ age", d, weights="w", firth=True), "weights="),
        (lambda d: mm.survfit("Surv(time, died) ~ sex", d).rmst(1000), "known only until 965"),
        (lambda d: mm.survfit("Surv(time, died) ~ sex", d, conf_int=95), "conf_int"),
        (lambda d: mm.survfit("Surv(start, time, cause) ~ 1", d, censored=0), "need id="),
        (
            lambda d: mm.survdiff("Surv(time, died) ~ as.character(age > 60)", d, trend=True),
            "no order",
        ),
        (lambda d: mm.survdiff("Surv(time, died) ~ sex + strata(sex)", d), "different levels"),
        (lambda d: mm.survreg("Surv(time, time - 1, type='interval2') ~ 1", d), "below the lower"),
        (lambda d: mm.survreg("Surv(time^4, died) ~ 1", d, dist="saturating"), "no rise"),
        (lambda d: mm.survreg("Surv(sex) ~ sex", d), "no maximum"),
        (lambda d: mm.rates("Surv(time, died) ~ sex", d), "id= must name"),
        (lambda d: mm.rates("Surv(time, died) ~ sex", d, id="inst"), "several rows"),
        (lambda d: mm.clogit("died ~ sex", d), "matched sets"),
        (lambda d: mm.clogit("died ~ sex + strata(inst)", d).survfit(), "no time"),
        (
            lambda d: mm.multistate("Surv(time, cause) ~ sex", d, only={"age": []}),
            "terms are 'sex'",
        ),
        (lambda d: mm.tmerge(d, id="inst", tstop="time"), "repeated"),
        (lambda d: mm.tmerge(d, id="id", tstop="time", tdc={"age": "start"}), "two columns"),
        (
            lambda d: mm.episodes(
                d, {"a": "Surv(time, died)", "b": "Surv(time, died)"}, {"s": ["a", "b"]}
            ),
            "one time",
        ),
    ],
)
def test_refusals(lung, call, message):
    with pytest.raises((mm.DataError, mm.FormulaError), match=message):
        call(lung)
