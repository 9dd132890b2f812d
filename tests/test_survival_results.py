"""What curves, tests and survival fits offer, at the edges of their inputs."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from matplotlib import pyplot
from survival_data import load

import medmodels as mm

LUNG = load("lung").assign(spared=lambda d: ((d["status"] == 1) & (d.index % 5 == 0)) * 1)
PBC, STAYS = load("pbc"), load("marrow")
SURV = "Surv(time, status)"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def test_each_grouping_variable_has_its_level():
    curves = mm.survfit(f"{SURV} ~ sex + ph.ecog", LUNG)
    one = mm.survfit(f"{SURV} ~ 1", LUNG, subset="sex == 2 & ph.ecog == 1")
    assert_close(curves.at(200).loc[2, 1], one.at(200), 1e-12)
    assert curves.median.unstack().loc[2, 1] == one.median
    assert (2, 1) not in curves.rmst_difference(100, reference=(2, 1)).index
    assert "sex = 2, ph.ecog = 1" in str(curves)
    assert mm.survdiff(f"{SURV} ~ sex + ph.ecog", LUNG).table.index.equals(curves.median.index)


def test_scores_go_by_their_labels():
    scores, veteran = {"squamous": 1, "smallcell": 3, "adeno": 4, "large": 2}, load("veteran")
    given = ([1, 3, 4, 2], scores, pd.Series(scores).sort_index())
    tests = [mm.survdiff(f"{SURV} ~ celltype", veteran, trend=trend) for trend in given]
    assert len({test.statistic for test in tests}) == 1
    assert "1, 3, 4, 2" in str(tests[2])


def test_a_plot_shows_the_whole_band_and_the_numbers_at_risk():
    ax = mm.survfit("Surv(t) ~ 1", {"t": [1, 2, 3, 4]}).plot(times=[2, 4])
    assert ax.get_xlim() == (0, 4)
    assert max(path.vertices[:, 0].max() for path in ax.collections[0].get_paths()) == 4
    assert [text.get_text() for text in ax.texts][-2:] == ["3", "1"]


@pytest.mark.parametrize(
    ("fun", "value"),
    [("event", 0.25), ("cumhaz", -np.log(0.75)), ("cloglog", np.log(-np.log(0.75)))],
)
def test_functions_of_survival(fun, value):
    ax = mm.survfit("Surv(t) ~ 1", {"t": [1, 2, 3, 4]}).plot(fun=fun)
    assert ax.lines[0].get_ydata()[2] == pytest.approx(value)
    ax.figure.canvas.draw()


@pytest.mark.parametrize("robust", [False, True])
def test_what_rests_on_an_infinite_coefficient_has_no_error(robust):
    with pytest.warns(mm.SeparationWarning):
        fit = mm.coxph(f"{SURV} ~ age + spared", LUNG, robust=robust)
    rest = mm.coxph(f"{SURV} ~ age", LUNG, subset="spared == 0", robust=robust)
    curves = fit.survfit({"age": 60, "spared": [0, 1]})
    assert_close(curves.at(365).iloc[0, :4], rest.survfit({"age": 60}).at(365).iloc[0, :4], 1e-5)
    assert np.isnan([curves.at(365)["se"].iloc[1], curves.rmst_difference(365)["se"].item()]).all()
    assert_close(fit.zph("log").table, rest.zph("log").table, 1e-5)


def test_a_curve_from_a_later_time():
    fit, row = mm.coxph(f"{SURV} ~ age", LUNG), {"age": 60}
    before, after = fit.survfit(row).at([179.5, 365])["survival"]
    assert fit.survfit(row, start_time=180).at(365)["survival"].item() == pytest.approx(
        after / before
    )


def test_firths_limits_are_the_same_everywhere():
    fit = mm.coxph(f"{SURV} ~ age + spared", LUNG, firth=True)
    assert_close(fit.tidy()[["conf_low", "conf_high"]], fit.conf_int(method="profile"), 1e-12)
    assert fit.pvalues["spared"] < 1e-6
    assert f"{np.exp(fit.tidy()['conf_high'][1]):#.3g})" in fit.plot().texts[1].get_text()


def test_terms_and_collapsed_residuals():
    heart = load("heart")
    fit = mm.coxph(
        "Surv(start, stop, event) ~ poly(age, 2) + transplant", heart, id="id", robust=True
    )
    assert_close(fit.predict(type="terms").sum(axis=1), fit.predict(), 1e-12)
    dfbeta = fit.residuals("dfbeta", collapse=True)
    assert_close(dfbeta.T @ dfbeta, fit.cov_params(), 1e-10)
    assert_close(fit.residuals(collapse=True), fit.resid.groupby(heart["id"]).sum(), 1e-12)
    assert len(fit.zph().plot("poly(age, 2)")) == 2


def test_functions_of_time_keep_to_their_terms():
    fit = mm.coxph(
        f"{SURV} ~ tt(sex) + tt(age)", LUNG, tt=[np.multiply, lambda x, t: x * np.log(t)]
    )
    assert_close(fit.update(". ~ tt(age) + tt(sex)").params[::-1], fit.params, 1e-8)
    null = fit.update(". ~ 1")
    assert mm.anova(null, fit)["statistic"].iloc[1] == pytest.approx(2 * (fit.llf - null.llf))
    assert fit.predict({"sex": 1, "age": 0, "time": 30}).item() == pytest.approx(
        30 * fit.params.iloc[0]
    )


def test_a_term_of_a_multistate_fit_is_tested_on_every_transition():
    fit = mm.multistate(f"{SURV} ~ edema", PBC)
    assert fit.wald_test("edema").statistic == pytest.approx(fit.tests["statistic"]["Wald"])
    alone = mm.coxph("Surv(time, status == 2) ~ edema", PBC)
    own = fit.basehaz().query("transition == 'event-free -> 2'")
    assert_close(own["hazard"], alone.basehaz(centered=False)["hazard"], 1e-8)
    assert_close(
        fit.residuals("dfbeta").xs("event-free -> 2", level=1).iloc[:, 1],
        alone.residuals("dfbeta"),
        1e-7,
    )


def test_nested_parametric_fits():
    weibull = mm.survreg(f"{SURV} ~ age + sex", LUNG)
    exponential, both = (
        weibull.update(options={"dist": "exponential"}),
        weibull.update(". ~ . + strata(sex)"),
    )
    assert mm.anova(exponential, weibull, both)["statistic"].round(3).tolist()[1:] == [
        18.089,
        2.729,
    ]
    with pytest.raises(mm.DataError, match="one scale is not nested"):
        mm.anova(weibull, mm.survreg(f"{SURV} ~ poly(age, 3) + sex", LUNG, scale=0.5))
    assert_close(
        np.diag(weibull.cov_all) ** 0.5, [*weibull.bse, *weibull.ancillary["std_error"]], 1e-12
    )


@pytest.mark.parametrize(("dist", "scale"), [("weibull", 0.01), ("extreme", 1), ("gaussian", 1)])
def test_a_small_fixed_scale(dist, scale):
    fit = mm.survreg(f"{SURV} ~ age + sex", LUNG, dist=dist, scale=scale)
    assert fit.llf > fit.llnull
    assert np.abs(fit.residuals("dfbeta").sum() / fit.bse).max() < 1e-5


def test_parametric_predictions_at_the_edges():
    fit = mm.survreg(f"{SURV} ~ age", LUNG)
    assert fit.predict({"age": [np.nan]}, "quantile", p=[0.1, 0.2]).isna().all(axis=None)
    band = fit.predict({"age": 60}, "survival", times=[0, 365], interval="confidence")
    assert band.loc[0].to_numpy().tolist() == [[1, 0, 1, 1]]
    with pytest.warns(mm.SeparationWarning):
        fit = mm.survreg(f"{SURV} ~ spared", LUNG, dist="saturating")
    assert np.isinf(fit.predict({"spared": [0, 1]})).tolist() == [False, True]


def test_a_late_entrant_without_an_event_changes_nothing():
    data = load("entered").query("time < 3000 and (status > 0 or time < 2000)")
    late = pd.concat([data, data[:1].assign(id=0, entry=4000, time=4100, status=0)])
    fits = [
        mm.finegray("Surv(entry, time, status) ~ age", d, id="id", etype=2) for d in (data, late)
    ]
    assert_close(*(fit.params for fit in fits), 1e-10)


def test_merged_events_have_one_label_for_none():
    data = PBC.assign(
        end=pd.Categorical.from_codes(PBC["status"], ["alive", "transplant", "death"])
    )
    options = {
        "id": "id",
        "tstop": "time",
        "event": {"state": ("time", "end")},
        "tdc": {"late": 1000},
    }
    with pytest.raises(mm.DataError, match="censored="):
        mm.tmerge(data, **options)
    rows = mm.tmerge(data, **options, censored="alive")
    fit = mm.finegray(
        "Surv(tstart, tstop, state) ~ age", rows, id="id", censored="alive", etype="death"
    )
    assert_close(fit.params, mm.finegray(f"{SURV} ~ age", PBC, etype=2).params, 1e-10)


def test_splitting_by_named_arguments():
    pieces = mm.surv_split("Surv(event = status, time = time) ~ age", LUNG, [100])
    assert pieces.equals(mm.surv_split(f"{SURV} ~ age", LUNG, [100]))


def ranks(x, t):
    return pd.Series(x).groupby(t).rank().to_numpy()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mm.coxph(f"{SURV} ~ tt(age)", LUNG, tt=ranks), "by itself"),
        (lambda: mm.coxph(f"{SURV} ~ tt(factor(ph.ecog))", LUNG, tt=np.multiply), "needs numbers"),
        (lambda: mm.coxph(f"{SURV} ~ age", LUNG, tt=np.multiply), "write tt"),
        (
            lambda: mm.coxph(f"{SURV} ~ age + strata(sex)", LUNG).ratio_over_time(
                {"age": 60, "sex": [1, 2]}, 9
            ),
            "different strata",
        ),
        (lambda: mm.survreg("Surv(0, time, status) ~ age", LUNG, dist="gaussian"), "truncate"),
        (lambda: mm.survreg(f"{SURV} ~ factor(ph.ecog) + strata(ph.ecog)", LUNG), "ph.ecog=3"),
        (
            lambda: mm.multistate(
                "Surv(stop - start, state) ~ 1", STAYS, istate="istate"
            ).transition_probabilities(),
            "clock is reset",
        ),
        (lambda: mm.multistate(f"{SURV} ~ chol", PBC, only={"chol": "event-free -> 2"}), "Fill in"),
        (lambda: mm.episodes(LUNG, {1: SURV}, {0: [1]}), "by text"),
        (lambda: mm.tmerge(PBC[:0], id="id", tstop="time"), "no rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((mm.DataError, mm.FormulaError), match=message):
        call()
