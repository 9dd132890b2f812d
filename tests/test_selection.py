"""Searches among terms, against refitting every model."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit
from conftest import MODELS, Model

import medmodels as mm

TERMS = "arm * x + dose + age"
FIVE = {name: MODELS[name] for name in ("lm", "glm", "gee", "lmer", "coxph")}


def refits(full, table):
    return [
        full.update(f". ~ {terms}" + " + strata(visit)" * ("strata" in full.formula))
        for terms in table["terms"]
    ]


def ml(fit):
    return fit.update(options={"reml": False})


def qic(fit, full, name="QIC"):
    return mm.qic(full, fit)[name].iloc[1]


def left_out(fit, study, by):
    errors = [
        own["y"] - fit.update(data=study.drop(own.index)).predict(own)
        for _, own in study.groupby(by)
    ]
    return (study["w"] * pd.concat(errors) ** 2).sum()


EXCHANGEABLE = {"corstr": "exchangeable"}
SEARCHES = [
    (Model(mm.lm, "y ~ {}", {"weights": "w"}), "aic", lambda fit, full: fit.aic),
    (Model(mm.lm, "y ~ {}", {"freq_weights": "visit"}), "bic", lambda fit, full: fit.bic),
    (MODELS["lm"], "cp", lambda fit, full: fit.deviance / full.scale + 240 - 2 * fit.df_resid),
    (
        MODELS["lm"],
        "ric",
        lambda fit, full: fit.deviance / full.scale + 2 * np.log(7) * (239 - fit.df_resid),
    ),
    (MODELS["glm"], "bic", lambda fit, full: fit.bic),
    (
        Model(mm.glm, "ill ~ {}", {"family": "binomial", "link": "cloglog"}),
        "aic",
        lambda fit, full: fit.aic,
    ),
    (Model(mm.glm, "time ~ {}", {"family": "gamma"}), "aic", lambda fit, full: fit.aic),
    (Model(mm.glm, "time ~ {}", {"family": "negative_binomial"}), "aic", lambda fit, full: fit.aic),
    (
        Model(mm.glm, "time ~ {}", {"family": "poisson", "offset": "log(w)"}),
        "aic",
        lambda fit, full: fit.aic,
    ),
    (MODELS["gee"], "qic", qic),
    (MODELS["gee"], "qicu", lambda fit, full: qic(fit, full, "QICu")),
    (
        Model(mm.gee, "y ~ {} | id", {**EXCHANGEABLE, "df_correction": True, "weights": "w"}),
        "qic",
        qic,
    ),
    (
        Model(
            mm.gee, "y ~ {} | id", {**EXCHANGEABLE, "method": "qls", "freq_weights": "id %% 3 + 1"}
        ),
        "qic",
        qic,
    ),
    (
        Model(
            mm.gee,
            "time ~ {} | id",
            {"family": "poisson", "corstr": "unstructured", "time": "visit"},
        ),
        "qic",
        qic,
    ),
    (MODELS["lmer"], "aic", lambda fit, full: ml(fit).aic),
    (Model(mm.lmer, "y ~ {} | id", {"weights": "w"}), "bic", lambda fit, full: ml(fit).bic),
    (Model(mm.lmer, "y ~ {} | id", {"weights": "w"}), "caic", lambda fit, full: fit.caic()),
    (Model(mm.lmer, "y ~ {} | id", {"offset": "w"}), "press", lambda fit, full: fit.press()),
    (MODELS["coxph"], "bic", lambda fit, full: fit.bic),
    (
        Model(mm.coxph, "Surv(time, status) ~ {} + strata(visit)", {"ties": "exact"}),
        "aic",
        lambda fit, full: fit.aic,
    ),
]


@pytest.mark.parametrize(("model", "criterion", "value"), SEARCHES)
def test_criteria_equal_those_of_refits(study, model, criterion, value):
    full = model(TERMS, study)
    found = mm.best_subset(full, criterion=criterion, n_best=20)
    table = found.table
    assert len(table) == 20
    assert table["delta"].is_monotonic_increasing
    fits = refits(full, table[::3])
    assert_close(table.iloc[::3, 2], [value(fit, full) for fit in fits], 1e-7)
    assert_same_fit(found.fit, fits[0])


@pytest.mark.parametrize("bar", ["", " | id"])
def test_press_leaves_out_rows_or_subjects(study, bar):
    study = study[:48]
    full = mm.lm(f"y ~ x + dose{bar}", study, weights="w")
    table = mm.best_subset(full, criterion="press").table[:2]
    want = [left_out(fit, study, "id" if bar else study.index) for fit in refits(full, table)]
    assert_close(table["PRESS"], want, 1e-9)


def test_gcp_has_the_trace_of_its_definition(study):
    full = mm.gee("y ~ x + age | id", study, corstr="exchangeable")
    table = mm.best_subset(full, criterion="gcp").table
    for fit, value in zip(refits(full, table), table["GCp"], strict=True):
        x = study.assign(Intercept=1)[fit.params.index].to_numpy()
        inverse = np.kron(np.eye(60), np.linalg.inv(fit.working_correlation))
        trace = np.trace(np.linalg.solve(x.T @ inverse @ x, x.T @ x))
        assert value == pytest.approx((fit.resid**2).sum() / full.scale - 240 + 2 * trace)


def test_qic_of_a_robust_cox_model_has_the_sandwich(study):
    full = mm.coxph("Surv(time, status) ~ x + arm | id", study)
    table = mm.best_subset(full).table.query("df > 0")
    fits = refits(full, table)
    want = [2 * np.trace(np.linalg.solve(f.cov_naive, f.cov_params())) - 2 * f.llf for f in fits]
    assert_close(table["QIC"], want, 1e-7)


@pytest.mark.parametrize("name", ["lm", "glm", "gee", "lmer", "coxph"])
def test_cross_validation_equals_refitting_the_folds(study, name):
    study["fold"] = study["id"] % 3
    full = Model(mm.gee, "y ~ {} | id", EXCHANGEABLE) if name == "gee" else MODELS[name]
    full, total = full("x + age", study), 0
    for _, held in study.groupby("fold"):
        rest = study.drop(held.index)
        if name in ("gee", "lmer"):  # least squares under the full fit's covariance
            block = (
                full.working_correlation
                if name == "gee"
                else np.eye(4) + full.cov_re.iloc[0, 0] / full.scale
            )
            x, inverse = np.column_stack([np.ones(160), rest["x"]]), np.linalg.inv(block)
            weighted = x.T @ np.kron(np.eye(40), inverse)
            coef = np.linalg.solve(weighted @ x, weighted @ rest["y"])
            errors = (held["y"] - coef[0] - coef[1] * held["x"]).to_numpy().reshape(20, 4)
            total += (errors * (errors if name == "gee" else errors @ inverse)).sum()
            continue
        fit = MODELS[name]("x", rest)
        if name == "coxph":
            total -= 2 * (
                MODELS[name]("1", study, offset=study["x"] * fit.params["x"]).llf - fit.llf
            )
        elif name == "glm":
            total -= 2 * np.log(abs(1 - held["ill"] - fit.predict(held))).sum()
        else:
            total += ((held["y"] - fit.predict(held)) ** 2).sum()
    table = mm.best_subset(full, criterion="cv", folds="fold").table.set_index("terms")
    assert table.loc["x", "CV"] == pytest.approx(total)


@pytest.mark.filterwarnings("ignore::medmodels.AliasWarning")  # as in R, where margins are lacking
@pytest.mark.parametrize("seed", range(12))
def test_branch_and_bound_misses_nothing(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(90, 5)) + rng.normal(size=(90, 1)), columns=[*"uvwxy"])
    data = data.assign(a=rng.permutation([*"pqr"] * 30), b=rng.permutation([*"st"] * 45))
    pool = [*"uvwxab", *map(":".join, itertools.combinations("uvab", 2)), "u:a:b"]
    terms = rng.choice(pool, 8, replace=False)
    full = mm.lm(f"y ~ {seed % 3 and 1} + " + " + ".join(terms), data)
    options = {"keep": full._frame.design.blocks[2].label} if seed % 2 else {}
    options |= {"max_terms": 3} if seed % 4 == 3 else {}
    bounded = mm.best_subset(full, n_best=4, **options).table
    listed = mm.best_subset(full, criterion="press", **options).table
    fits = [full.update(f". ~ {terms}" + " - 1" * (not seed % 3)) for terms in listed["terms"]]
    assert [fit.params.count() for fit in fits] == listed["df"].tolist()
    assert_close(bounded["AIC"][:4], np.sort([fit.aic for fit in fits])[:4], 1e-10)


def test_forty_terms_are_searched_exactly():
    rng = np.random.default_rng(1)
    x = np.linalg.qr(rng.normal(size=(200, 40)))[0]
    data = pd.DataFrame(x).add_prefix("x").assign(y=x @ rng.normal(0, 3, 40) + rng.normal(size=200))
    full = mm.lm("y ~ 0 + .", data)
    kept = full.params.index[full.tvalues**2 > 2]  # orthogonal columns are chosen one by one
    assert mm.best_subset(full, criterion="cp", n_best=1).terms == kept.tolist()


def test_raw_powers_of_the_year_lose_no_digits(study):
    study["year"] = study["age"] + 1950
    full = mm.lm("y ~ year + I(year^2) + I(year^3) + x", study)
    table = mm.best_subset(full, n_best=16).table
    assert_close(table["AIC"], [fit.aic for fit in refits(full, table)], 1e-8)


@pytest.mark.parametrize("name", FIVE)
@pytest.mark.parametrize("tool", [mm.best_subset, mm.step, mm.penalized])
def test_every_tool_keeps_the_rows_the_margins_and_the_kept_terms(study, name, tool):
    study.loc[::7, "w"] = np.nan
    full = FIVE[name]("arm * x + dose + w", study)
    found = pickle.loads(pickle.dumps(tool(full, keep="dose")))
    assert {"dose", "x"} <= set(found.terms)
    assert "arm:x" not in found.terms or "arm" in found.terms
    assert found.fit.nobs == found.refit.nobs == full.nobs
    assert found.refit.formula == found.formula
    assert "Kept:" in repr(found)
    assert {"arm", "x"} <= set(tool(full, keep="~ x:arm").terms)


@pytest.mark.parametrize("name", FIVE)
@pytest.mark.parametrize("tool", [mm.best_subset, mm.step, mm.penalized])
def test_order_units_and_coding_change_nothing(study, name, tool):
    other = study.sample(frac=1, random_state=0)
    other = other.assign(x=1e4 * other["x"] + 2e5, arm=other["arm"].replace("drug", "the drug"))
    first, second = (tool(FIVE[name](TERMS, data)) for data in (study, other))
    assert first.terms == second.terms
    assert_close(first.table.iloc[:, -1], second.table.iloc[:, -1], 1e-5)
    assert_close(first.fit.resid, second.fit.resid.sort_index(), 1e-5)


def test_robust_score_test_is_boos(study):
    full = mm.gee("y ~ x + arm | id", study)
    x = pd.get_dummies(study[["x", "arm"]], drop_first=True).assign(one=1).astype(float)
    small, added = x[["one", "x"]], x[["arm_placebo", "arm_surgery"]]
    added = added - small.to_numpy() @ np.linalg.lstsq(small, added)[0]
    scores = added.mul(mm.lm("y ~ x", study).resid, axis=0).groupby(study["id"]).sum()
    want = scores.sum() @ np.linalg.solve(scores.T @ scores, scores.sum())
    forward = mm.step(full, criterion="score", start="x").trials.loc[1, "+ arm"]
    backward = mm.step(full, criterion="score", direction="backward").trials.loc[1, "- arm"]
    assert [forward["statistic"], backward["statistic"]] == pytest.approx([want, want])


def test_an_interaction_can_leave_with_its_margin(study):
    full = mm.lm("y ~ x + dose * age", study)
    moves = mm.step(full, hierarchy="multiple", criterion="bic").trials.loc[1].index
    assert moves.tolist() == ["- x", "- dose - dose:age", "- age - dose:age", "- dose:age"]


def test_a_search_too_large_is_refused_with_its_size():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 45))).add_prefix("x")
    with pytest.raises(mm.DataError, match="44 terms make 17,592,186,044,416 subsets"):
        mm.best_subset(mm.lm("x0 ~ .", data))
    full = mm.glm("x0 > 0 ~ .", data.iloc[:, :21], family="binomial")
    with pytest.raises(mm.DataError, match="20 terms make 1,048,576 subsets"):
        mm.best_subset(full)
    assert len(mm.best_subset(full, max_terms=2).table) == 211


def test_aliased_columns_are_left_out_or_refused(study):
    study["months"] = 12 * study["age"]
    with pytest.warns(mm.AliasWarning):
        twice, partly = (
            mm.lm("y ~ x + age + months", study),
            mm.lm("y ~ age + poly(months, 2)", study),
        )
    pd.testing.assert_frame_equal(
        mm.best_subset(twice).table, mm.best_subset(mm.lm("y ~ x + age", study)).table
    )
    assert "Left out as aliased: months" in repr(mm.step(twice))
    with pytest.raises(mm.DataError, match="would not be in every smaller one"):
        mm.step(partly)
    with pytest.warns(mm.AliasWarning):
        empty = mm.lm("y ~ arm * factor(visit)", study.query("arm != 'drug' or visit != 2"))
    assert len(mm.best_subset(empty).table) == 5


def test_separated_models_have_their_limiting_likelihood(study):
    study.loc[study["arm"] == "drug", ["ill", "status"]] = 0
    for name in ("glm", "coxph"):
        with pytest.warns(mm.SeparationWarning):
            full = MODELS[name]("arm + x", study)
        assert mm.best_subset(full).table["AIC"][0] == pytest.approx(full.aic)


def test_changed_data_are_noticed(study):
    found = mm.step(mm.lm("y ~ x + age", study))
    study["x"] *= 2
    with pytest.raises(mm.DataError, match="changed"):
        _ = found.fit


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, d: mm.step("y ~ x"), "Give a fit"),
        (lambda f, d: mm.step(MODELS["survreg"]("x", d)), "not from a SurvregResults"),
        (lambda f, d: mm.step(f, keep="doses"), "Did you mean 'dose'"),
        (lambda f, d: mm.step(f, keep=["x", "dose"]), "nothing to choose"),
        (lambda f, d: mm.step(f, criterion="caic"), "does not apply"),
        (lambda f, d: mm.step(f, alpha=0.1), "for criterion='score'"),
        (lambda f, d: mm.step(f, criterion="score", alpha=5), "between 0 and 1"),
        (lambda f, d: mm.best_subset(f, criterion="score"), "nested"),
        (lambda f, d: mm.best_subset(f, folds=5), "for criterion='cv'"),
        (lambda f, d: mm.best_subset(f, criterion="cv", folds="visit"), "each id together"),
        (lambda f, d: mm.best_subset(f, criterion="cv", folds=61), "from 2 to 60"),
        (lambda f, d: mm.best_subset(f, criterion="cv", seed="a"), "seed must be"),
        (lambda f, d: mm.step(MODELS["coxph"]("x", d, firth=True)), "firth"),
        (lambda f, d: mm.step(MODELS["coxph"]("x", d, weights="w"), criterion="aic"), "'qic'"),
        (lambda f, d: mm.penalized(f, penalty="scad", shape=2), "above 2"),
        (lambda f, d: mm.penalized(f, shape=2), "not 'lasso'"),
        (lambda f, d: mm.penalized(f, lambdas=[1, -1]), "none negative"),
        (lambda f, d: mm.penalized(mm.penalized(f).fit), "penalised already"),
        (lambda f, d: mm.lars(mm.lm("y ~ arm", d)), "cannot enter as one"),
        (lambda f, d: mm.lars(MODELS["glm"]("x", d)), "linear models"),
        (lambda f, d: mm.cholesky_covariance(f), "has time="),
    ],
)
def test_bad_input_is_named(study, call, message):
    with pytest.raises(mm.DataError, match=message):
        call(mm.lm("y ~ x + dose | id", study), study)


def test_labels_stay_text_in_html(study):
    found = mm.step(mm.lm("y ~ `<b>` + x", study.assign(**{"<b>": study["age"]})))
    assert "<b>" not in found._repr_html_()


def test_forty_equal_effects_still_give_the_leaders():
    x = np.random.default_rng(0).normal(size=(300, 41))
    full = mm.lm("y ~ .", pd.DataFrame(x[:, 1:]).add_prefix("x").assign(y=x.sum(axis=1)))
    found = mm.best_subset(full)
    assert "for the leaders" in repr(found)
    assert_close(found.table["AIC"][:5], mm.drop1(full)["aic"].sort_values()[:5], 1e-10)


@pytest.mark.parametrize("name", FIVE)
def test_a_level_that_a_fold_lacks_is_put_at_the_average(study, name):
    study["site"] = study["arm"].mask(study["id"] == 1, "rare")
    tables = [
        mm.best_subset(FIVE[name](terms, study), criterion="cv", seed=0).table
        for terms in ("x + site", "site + x")
    ]
    assert_close(tables[0]["CV"], tables[1]["CV"], 1e-6)
    assert tables[0]["CV"].max() < 1.5 * tables[0]["CV"].min()
