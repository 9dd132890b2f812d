"""The bootstrap, simulation studies, and the workers that searches and backtests share."""

import os
import threading
import time

import joblib
import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from scipy import stats

import medmodels as mm
from medmodels.numerics import replicates


def trial(rng):
    arm = np.arange(40) % 2
    return {"arm": arm, "y": 0.8 * arm + rng.normal(size=40)}


def difference(data):
    return mm.lm("y ~ arm", data)


def everything(study):
    """Each kind of work that goes to workers."""
    fits = [
        mm.lm("y ~ x + arm + age", study),
        mm.glm("ill ~ x + arm + age", study, family="binomial"),
        mm.gee("ill ~ x + arm + age | id", study, family="binomial", corstr="exchangeable"),
        mm.lmer("y ~ x + arm + age | id", study),
        mm.coxph("Surv(time, status) ~ x + arm + age", study),
    ]
    series = {
        "year": np.tile(np.arange(40), 5),
        "id": np.arange(200) // 40,
        "y": study["y"][:200].cumsum(),
    }
    trend = mm.local_trend("y ~ 1 | id", series, time="year", order=1)
    return [
        mm.bootstrap(fits[3], 30, seed=1).replicates,
        mm.bootstrap(fits[1], 30, method="parametric", seed=1).replicates,
        mm.simulation(trial, difference, 30, seed=1).estimates,
        trend.backtest().forecasts,
        *(mm.best_subset(fit).table for fit in fits),
        *(mm.best_subset(fit, criterion="cv", folds=3, seed=1).table for fit in fits),
        *(mm.penalized(fit, criterion="cv", folds=3, seed=1).table for fit in fits),
    ]


def test_results_are_the_same_on_any_workers(study):
    here = everything(study)
    for options in ({"n_jobs": 2}, {"backend": "threading", "n_jobs": 3}):
        with joblib.parallel_config(**options):
            for found, want in zip(everything(study), here, strict=True):
                pd.testing.assert_frame_equal(found, want, check_exact=True)


def test_threads_do_not_share_a_search_s_kernels(study):
    many = pd.concat([study.assign(id=study["id"] + 60 * k) for k in range(25)], ignore_index=True)
    fit = mm.gee("ill ~ x + arm + age + dose | id", many, family="binomial", corstr="exchangeable")
    want = mm.best_subset(fit).table
    with joblib.parallel_config(backend="threading", n_jobs=3):
        for _ in range(5):
            pd.testing.assert_frame_equal(mm.best_subset(fit).table, want, check_exact=True)


def test_long_work_goes_to_other_processes(monkeypatch):
    assert set(replicates.replicate(lambda _: os.getpid(), range(9), "")) == {os.getpid()}
    for name, value in {"_TRIAL": 0, "_LONG": 0, "count_cores": lambda: 2}.items():
        monkeypatch.setattr(replicates, name, value)
    first, *others = replicates.replicate(lambda _: os.getpid(), range(9), "")
    assert first == os.getpid() not in others


def test_a_dask_cluster_that_loses_a_worker(study, tmp_path):
    from distributed import Client, LocalCluster

    fit = mm.lmer("y ~ x | id", study)

    def slope(own):
        """The first worker to have made a few fits waits here to be stopped."""
        with (log := tmp_path / str(os.getpid())).open("a") as file:
            file.write(".")
        if os.getpid() != parent and log.stat().st_size > 5:
            try:
                (tmp_path / "victim").symlink_to(log.name)
                time.sleep(60)
            except FileExistsError:
                pass
        return own.params["x"]

    def stop():
        while not (tmp_path / "victim").is_symlink() and not done.wait(0.02):
            pass
        if not done.is_set():
            os.kill(int(os.readlink(tmp_path / "victim")), 9)

    parent, done = os.getpid(), threading.Event()
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        (stopper := threading.Thread(target=stop)).start()
        try:
            with joblib.parallel_config(backend="dask"):
                found = mm.bootstrap(fit, 100, statistic=slope, seed=3)
        finally:
            done.set()
            stopper.join()
    assert (tmp_path / "victim").is_symlink()
    assert len({log.name for log in tmp_path.glob("[0-9]*")} - {str(parent)}) >= 2
    here = mm.bootstrap(fit, 100, statistic=lambda own: own.params["x"], seed=3)
    assert found.replicates.equals(here.replicates)


def test_a_replicate_is_the_fit_to_its_subjects(model, study):
    study.loc[5, "x"] = np.nan
    fit = model("x + arm + scale(age)", study, subset="id != 7")
    boot, used = mm.bootstrap(fit, 3, seed=4), study.loc[fit.resid.index]
    by_rows = mm.bootstrap(fit, 3, statistic=lambda own: own.params, seed=4)
    assert_close(by_rows.replicates, boot.replicates, max(10 * model.rtol, 1e-6))
    refits = boot._refits
    counts = np.empty(len(refits.copies), dtype=int)
    rng = np.random.default_rng([4, 2])
    for own in refits.members:
        counts[own] = rng.multinomial(len(own), np.full(len(own), 1 / len(own)))
    by_subject = "|" in model.template
    assert len(counts) == (59 if by_subject else len(used))
    drawn = used.loc[
        used.index.repeat(counts[pd.factorize(used["id"])[0]] if by_subject else counts)
    ]
    drawn["id"] = 100 * drawn["id"] + drawn.groupby(level=0).cumcount()
    drawn["age"] = (drawn["age"] - study["age"].mean()) / study["age"].std()
    assert_close(
        boot.replicates.loc[2], model("x + arm + age", drawn).params, max(model.rtol, 1e-6)
    )


def test_replicates_that_share_their_columns_equal_those_made_afresh(study):
    fit = mm.coxph("Surv(time, status) ~ pspline(age, df=3) + ns(x, 2) * arm", study)
    afresh = mm.bootstrap(fit, 4, statistic=lambda own: own.params, seed=1)
    assert_close(mm.bootstrap(fit, 4, seed=1).replicates, afresh.replicates, 1e-5)


def test_each_parametric_replicate_has_its_own_response(study):
    fit = mm.lm("y ~ ns(x, 2) + arm", study)
    boot = mm.bootstrap(
        fit, 3, method="parametric", statistic=lambda own: own.resid + own.fittedvalues, seed=1
    )
    coefs = mm.bootstrap(fit, 3, method="parametric", seed=1).replicates
    assert (coefs.nunique() == 3).all()
    for number, drawn in boot.replicates.iterrows():
        assert_close(coefs.loc[number], fit.update(data=study.assign(y=drawn)).params, 1e-9)


def test_intervals_equal_scipy_on_the_same_replicates():
    y = np.random.default_rng(0).lognormal(size=30)
    boot = mm.bootstrap(mm.lm("y ~ 1", {"y": y}), 1999, statistic=lambda fit: fit.scale, seed=1)
    known = stats.bootstrap((y,), np.mean, n_resamples=2, method="percentile")
    known.bootstrap_distribution = boot.replicates["statistic"].to_numpy()
    ordered = np.sort(known.bootstrap_distribution)
    for method in ("percentile", "bca"):
        want = stats.bootstrap(
            (y,),
            lambda own: np.var(own, ddof=1),
            n_resamples=0,
            method=method,
            bootstrap_result=known,
        ).confidence_interval
        # SciPy interpolates between other ranks than R's boot, which we follow.
        ranks = ordered.searchsorted([boot.conf_int(method=method).iloc[0], want])
        assert np.abs(np.diff(ranks, axis=0)).max() <= 1
    assert boot.conf_int().iloc[0].tolist() == pytest.approx(ordered[[49, 1949]], 1e-12)


def test_the_acceleration_of_many_subjects_comes_from_groups():
    y = np.random.default_rng(0).exponential(size=1000)
    boot = mm.bootstrap(mm.lm("y ~ 1", {"y": y}), 2)
    sums = y.reshape(-1, 200).sum(axis=0)
    assert boot._acceleration.item() == pytest.approx(stats.skew(sums) / 6 / 200**0.5)


@pytest.mark.parametrize(
    ("fitter", "formula", "options"),
    [
        (mm.lm, "log(time) ~ x", {"weights": "w"}),
        (mm.glm, "cbind(dose, 9 - dose) ~ x", {"family": "binomial"}),
        (mm.lmer, "y ~ x + (1 | id) + (1 | visit)", {}),
        (mm.lmec, "Censored(y, below=-0.5) ~ x | id", {}),
        (mm.nlme, "y ~ a + exp(b) * x", {"random": "a ~ 1 | id", "start": {"a": 0, "b": 0}}),
    ],
)
def test_parametric_errors_are_the_model_s(study, fitter, formula, options):
    study.loc[3, ["y", "time", "dose"]] = np.nan
    fit = fitter(formula, study, **options)
    boot = mm.bootstrap(
        fit, 150, method="parametric", statistic=lambda f: {**f.params, "n": f.nobs}, seed=1
    )
    assert (boot.replicates["n"] == 239).all()
    assert (abs(boot.bse[:-1] / fit.bse - 1) < 3 / 300**0.5).all()
    assert (abs(boot.bias[:-1] / fit.bse) < 3 / 150**0.5 + 0.1).all()


def test_matched_sets_frequencies_and_strata(study):
    rats = mm.datasets.load("rats")
    fit = mm.clogit("status ~ rx + strata(litter)", rats)
    counts = np.random.default_rng([1, 0]).multinomial(100, np.full(100, 0.01))
    drawn = rats.loc[rats.index.repeat(counts[rats["litter"] - 1])]
    drawn["litter"] = 100 * drawn["litter"] + drawn.groupby(level=0).cumcount()
    assert_close(
        mm.bootstrap(fit, 2, seed=1).replicates.iloc[0], fit.update(data=drawn).params, 1e-7
    )
    table = {"y": [0, 1], "n": [300, 100]}
    boot = mm.bootstrap(mm.lm("y ~ 1", table, freq_weights="n"), 400, seed=1)
    assert boot.bse.item() == pytest.approx((0.25 * 0.75 / 400) ** 0.5, 0.11)
    shares = mm.bootstrap(mm.lm("I(1 * (arm == 'drug')) ~ 1", study), 20, strata="arm", by="id")
    assert shares.bse.item() < 1e-12


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | id / visit2)"])
def test_a_statistic_sees_every_copy_of_a_row(study, formula):
    study["visit2"] = study["visit"] > 2
    fit = (mm.lmer if "|" in formula else mm.lm)(formula, study, weights=study["w"].to_numpy())
    boot = mm.bootstrap(fit, 4, statistic=lambda f: [len(f.predict()), f.params["x"]], seed=1)
    assert (boot.replicates[0] == 240).all()
    assert_close(boot.replicates[1], mm.bootstrap(fit, 4, seed=1).replicates["x"], 1e-5)


def test_copies_of_a_matched_pair_are_new_strata():
    rng, x = np.random.default_rng(0), np.tile([0, 1], 300)
    pairs = pd.DataFrame({"pair": np.arange(2, 602) // 2, "x": x, "t": rng.exponential(np.exp(-x))})
    fit = mm.coxph("Surv(t) ~ x + strata(pair)", pairs)
    boot = mm.bootstrap(fit, 200, by="pair", seed=1)
    assert abs(boot.bias.item()) < 0.3 * fit.bse.item()
    assert boot.bse.item() == pytest.approx(fit.bse.item(), 0.16)
    with pytest.raises(mm.DataError, match="by="):
        mm.bootstrap(fit)
    with pytest.raises(mm.DataError, match="own stratum"):
        mm.bootstrap(fit.update(options={"freq_weights": np.ones(600)}), by="pair")


def test_vectors_beside_the_data_are_drawn_with_their_rows(study):
    beside = {"env": {"z": study["x"].to_numpy()}, "offset": tuple(study["w"])}
    fit = mm.lm("y ~ z", study, **beside)
    by_rows = mm.bootstrap(fit, 4, statistic=lambda f: f.params, seed=1)
    assert_close(by_rows.replicates, mm.bootstrap(fit, 4, seed=1).replicates, 1e-9)


@pytest.mark.parametrize(("terms", "weights"), [("x + I(id > 30)", None), ("x", "100 + id")])
def test_a_subject_that_is_also_a_number_is_not_renamed(study, terms, weights):
    fit = mm.lmer(f"y ~ {terms} | id", study, weights=weights)
    with pytest.raises(mm.DataError, match="and a predictor|does not give this fit's"):
        mm.bootstrap(fit, 4, statistic=lambda f: f.params)


def test_matched_sets_are_drawn_by_their_clusters(study):
    study["clinic"] = study["id"] // 4
    fit = mm.clogit("ill ~ x + strata(id)", study, id="clinic", ties="breslow")
    by_clinic = mm.bootstrap(fit, 4, by="clinic", seed=1)
    assert_close(mm.bootstrap(fit, 4, seed=1).replicates, by_clinic.replicates, 1e-9)


def test_drawn_responses_keep_their_weights_and_transformation():
    births, options = (
        mm.datasets.load("birthwt").assign(w=25.0),
        {"method": "parametric", "seed": 1},
    )
    fit = mm.glm("bwt ~ smoke", births, family="gamma", link="log", weights="w")
    assert_close(mm.bootstrap(fit, 200, **options).bse, fit.bse, 0.16)
    with pytest.raises(mm.DataError, match="weights"):
        mm.bootstrap(mm.glm("ftv ~ smoke", births, family="poisson", weights="w"), **options)

    def means(fit):
        return mm.emmeans(fit, "smoke", type="response").table["estimate"]

    boot = mm.bootstrap(mm.lm("log(bwt) ~ factor(smoke)", births), 20, statistic=means, **options)
    assert (boot.bias.abs() < boot.bse).all()


def test_a_sample_without_the_reference_level_fails():
    def draw(rng):
        g = rng.choice(["a", "b", "c"], 100, p=[0.02, 0.49, 0.49])
        return {"g": g, "y": 10 * (g != "a") + rng.normal(size=100)}

    study = mm.simulation(draw, lambda d: mm.lm("y ~ g", d), 50, truth={"g[T.c]": 10}, seed=1)
    assert "lacks the reference level of g" in str(study)
    assert study.table["rmse"].item() < 1.5
    fit = mm.lm("y ~ g", draw(np.random.default_rng(0)))
    with pytest.warns(mm.ModelWarning, match="failed"):
        boot = mm.bootstrap(fit, 200, statistic=lambda f: f.params["g[T.c]"], seed=1)
    assert boot.replicates.min().item() > 5


def test_methods_get_their_own_data_and_gaps_are_shown():
    def spoil(data):
        data["y"] = data["y"] * 0
        return {"mean": np.nan if data["z"] else 0.0}

    def draw(rng):
        return {"y": rng.normal(5, 1, 10), "z": rng.random() < 0.5}

    methods = {"spoil": spoil, "plain": lambda data: {"mean": data["y"].mean()}}
    study = mm.simulation(draw, methods, 20, truth={"mean": 5}, seed=1)
    assert abs(study.table.loc[("plain", "mean"), "bias"]) < 0.3
    assert "spoil: mean has a result in only" in str(study)


def test_failures_are_counted_and_shown(study):
    fit = mm.glm(
        "ill ~ x + rare",
        study.assign(rare=study.index.isin(study.groupby("ill").head(2).index)),
        family="binomial",
    )
    with pytest.warns(mm.ModelWarning, match="of the 100 replicates failed"):
        boot = mm.bootstrap(fit, 100, seed=1)
    assert 10 < boot.failures.sum() == 100 - len(boot.replicates)
    assert "failed: No finite estimate" in str(boot)
    assert np.isfinite(boot.replicates).all(axis=None)


def test_what_cannot_be_bootstrapped(study):
    fit, heart = mm.lm("y ~ x + arm", study), mm.datasets.load("heart")
    series = mm.local_trend(
        "y ~ 1", {"y": study["y"][:30].cumsum(), "t": range(30)}, time="t", order=0
    )
    for other, options, message in [
        (mm.survfit("Surv(time, status) ~ 1", study), {}, "needs a fitted model"),
        (series, {}, "no independent subjects"),
        (mm.coxph("Surv(start, stop, event) ~ age", heart), {}, "Give by="),
        (mm.gee("y ~ x | id", study), {"method": "parametric"}, "how to draw"),
        (mm.gee("y ~ x | id", study), {"by": "visit"}, "rows of each id together"),
        (mm.gee("y ~ x | id", study), {"strata": "visit"}, "all of a subject's rows"),
        (mm.lmer("y ~ (1 | id) + (1 | visit)", study), {}, "crossed"),
        (mm.lmec("Censored(y, left=y < 0) ~ 1 | id", study), {"method": "parametric"}, "every row"),
        (mm.penalized(fit).fit, {}, "Update the full fit"),
    ]:
        with pytest.raises(mm.DataError, match=message):
            mm.bootstrap(other, 5, **options)
    study["y"] += 1
    with pytest.raises(mm.DataError, match="have been changed"):
        mm.bootstrap(fit)


def test_a_study_has_the_exact_power_and_its_monte_carlo_errors():
    study = mm.simulation(trial, difference, 1500, truth={"arm": 0.8}, seed=1)
    row, rows = study.table.loc["arm"], study.estimates.query("term == 'arm'")
    power = stats.nct.sf(stats.t.ppf(0.975, 38), 38, 0.8 * 10**0.5)
    for name, want in {
        "bias": 0,
        "sd": 0.1**0.5,
        "rmse": 0.1**0.5,
        "coverage": 0.95,
        "power": power,
    }.items():
        assert abs(row[name] - want) < 3 * row[f"{name}_mcse"]
    assert row["bias_mcse"] == pytest.approx(stats.sem(rows["estimate"]))
    assert row["rmse_mcse"] == pytest.approx((0.1 / 3000) ** 0.5, 0.1)
    assert (
        rows["estimate"].iloc[7] == difference(trial(np.random.default_rng([1, 7]))).params["arm"]
    )


def test_a_study_of_several_methods_with_failures():
    def fussy(data):
        return mm.lm("y ~ arm" if data["y"][0] < 1 else "y ~ factor(arm > 5)", data).tidy()

    methods = {"fussy": fussy, "medians": lambda d: {"arm": np.median(d["y"][1::2] - d["y"][::2])}}
    study = mm.simulation(trial, methods, 100, truth={"arm": 0.8}, seed=1)
    failed = study.failures["fussy"].sum()
    assert study.table["n"].tolist() == [100 - failed, 100]
    assert study.table["coverage"].isna().tolist() == [False, True]
    assert f"fussy: {failed} failed: The factor" in str(study)
    with pytest.raises(mm.DataError, match="truth names 'Arm'"):
        mm.simulation(trial, difference, 2, truth={"Arm": 1})
    with pytest.raises(mm.DataError, match="No replicate could be fitted. 2 failed"):
        mm.simulation(trial, lambda d: mm.lm("I(0 * y) ~ 1", d), 2)
    with pytest.raises(ZeroDivisionError):  # a mistake in the caller's code is no failure
        mm.simulation(trial, lambda d: 1 / 0, 2)
