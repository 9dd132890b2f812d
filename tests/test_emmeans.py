"""Marginal means of every family, the reference grid, and the laws behind the adjustments."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from matplotlib import pyplot
from scipy import integrate, special, stats

import medmodels as mm
from medmodels.inference.extremes import Largest


def test_means_are_averages_of_the_whole_grid(model, study):
    terms = "arm * factor(visit) + arm:log(age) + log(age) + I(x > 0) + x"
    fit = model(terms, study)
    rows = study.loc[fit.resid.index]
    grid = pd.DataFrame(product(sorted(set(study["arm"])), range(1, 5)), columns=["arm", "visit"])
    grid = grid.assign(age=rows["age"].mean(), x=rows["x"].mean(), assay=rows["assay"].mean())
    x = mm.model_matrix(f"~ assay + {terms}", pd.concat([grid, study]))[:12][fit.params.index]
    shares = rows["visit"].value_counts(normalize=True)[grid["visit"]].to_numpy()
    for weights, w in (("equal", np.full(12, 0.25)), ("proportional", shares)):
        means = mm.emmeans(fit, "arm", weights=weights)
        want = fit.t_test((x * w[:, None]).groupby(grid["arm"]).sum()).table
        shared = want.columns.intersection(means.table.columns)
        assert_close(means.table[shared], want[shared], 1e-8)
    against = means.contrast("trt.vs.ctrl", adjust="none").table
    assert_close(against["estimate"], want["estimate"][1:] - want["estimate"].iloc[0], 1e-8)


def test_coding_row_order_and_later_edits_change_nothing(model, study):
    want = mm.emmeans(model("arm * poly(age, 2) + factor(visit)", study), "arm").pairs().table
    data = study.sample(frac=1, random_state=1)
    fit = model("C(arm, contr.sum) * (age + I(age^2)) + C(visit, contr.poly)", data)
    data["age"] = 0
    means = pickle.loads(pickle.dumps(mm.emmeans(fit, "arm")))
    assert_close(means.pairs().table, want, 100 * model.rtol)


def test_frequency_weights_are_repeated_rows(study):
    repeated = study.loc[study.index.repeat(study["dose"])]
    weighted = mm.lm("y ~ arm + factor(visit) + x", study, freq_weights="dose")
    tables = [
        mm.emmeans(fit, "visit", weights="proportional").table
        for fit in (weighted, mm.lm(weighted.formula, repeated))
    ]
    assert_close(*tables, 1e-9)


def test_levels_of_cuts_flags_and_reference(study):
    study["old"] = study["age"] > 50
    cut, flag = (mm.lm(f"y ~ x + {term}", study) for term in ("cut(age, c(0, 50, 99))", "old"))
    assert_close(mm.emmeans(cut, "age").table, mm.emmeans(flag, "old").table, 1e-10)
    assert mm.emmeans(cut, "age").table.index.tolist() == ["(0,50]", "(50,99]"]
    assert mm.emmeans(flag, "old", at={"old": True}).table.index.tolist() == [True]
    fit = mm.lm("y ~ relevel(arm, 'placebo')", study)
    assert mm.emmeans(fit, "arm").contrast("trt.vs.ctrl").table.index[0] == "drug - placebo"


def test_many_factors_need_no_whole_grid():
    rng = np.random.default_rng(0)
    data = (
        pd.DataFrame(rng.choice(list("abcde"), (2000, 20)))
        .add_prefix("f")
        .assign(y=rng.random(2000))
    )
    fit = mm.lm("y ~ .", data)
    want = fit.params["Intercept"] + fit.params[5:].sum() / 5
    assert mm.emmeans(fit, "f0").table["estimate"].iloc[0] == pytest.approx(want)
    with pytest.raises(mm.DataError, match="past the limit"):
        mm.emmeans(fit, list(data)[:-1])


def test_d8_what_the_data_cannot_estimate(model, study):
    with pytest.warns(mm.AliasWarning):
        fit = model("arm + age + months", study.assign(months=12 * study["age"] + 6))
    want = mm.emmeans(model("arm + age", study), "arm")
    assert_close(mm.emmeans(fit, "arm").pairs().table, want.pairs().table, 100 * model.rtol)
    off = mm.emmeans(fit, "arm", at={"age": 40})
    assert off.table["estimate"].isna().all()
    assert "not estimable" in str(off)
    assert_close(off.pairs().table, want.pairs().table, 100 * model.rtol)


def test_g4_a_separated_group_has_no_interval(study):
    study.loc[study["arm"] == "drug", "ill"] = 0
    with pytest.warns(mm.SeparationWarning):
        means = mm.emmeans(mm.glm("ill ~ arm", study, family="binomial"), "arm", type="response")
    assert_close(means.table["estimate"], study.groupby("arm")["ill"].mean(), 1e-8)
    assert means.table["conf_high"].isna().tolist() == [True, False, False]
    assert means.pairs().table["p_value"].isna().tolist() == [True, True, False]
    assert "Warning" in str(means)


def test_contrasts_of_contrasts_are_interactions(study):
    fit = mm.glm("ill ~ arm * factor(visit)", study, family="binomial")
    each = mm.emmeans(fit, "~ arm | visit", type="response").contrast("trt.vs.ctrl")
    twice = each.contrast("trt.vs.ctrl", by="contrast", adjust="none").table
    want = fit.tidy(exponentiate=True).set_index("term").loc["arm[T.placebo]:factor(visit)[T.3]"]
    got = twice.loc[("placebo / drug", "3 / 1"), ["estimate", "p_value", "conf_low"]]
    assert_close(got, want[got.index], 1e-9)


def test_own_weights_by_name_and_one_family(study):
    means = mm.emmeans(mm.lm("y ~ arm * factor(visit)", study), "arm", by="visit")
    named = means.contrast({"gap": {"surgery": 1, "drug": -1}})
    assert named.table.equals(means.contrast({"gap": [-1, 0, 1]}).table)
    plain, adjusted = (own.table["p_value"] for own in (named, named.adjust("bonferroni", by=[])))
    assert_close(adjusted, np.minimum(4 * plain, 1), 1e-12)


@pytest.mark.parametrize(
    "response",
    [
        "log10(time)",
        "log2(time)",
        "log1p(time)",
        "np.log(time + 2)",
        "log(time + k)",
        "I(log(time, 3))",
        "sqrt(time - 0.5)",
    ],
)
def test_transformed_responses_come_back(study, response):
    fit = mm.lm(f"{response} ~ 1", study, env={"k": 3})
    value = mm.emmeans(fit, type="response").table["estimate"].item()
    back = mm.model_matrix(f"~ 0 + {response}", {"time": [value]}, env={"k": 3}).to_numpy().item()
    assert back == pytest.approx(fit.params.item())


def test_each_transition_has_its_own_ratios():
    pbc = mm.datasets.load("pbc")
    fit = mm.multistate("Surv(time, status) ~ sex + age", pbc)
    ratios = mm.emmeans(fit, "sex", type="response").pairs(reverse=True).table["estimate"]
    assert_close(ratios, np.exp(fit.params.filter(like="sex")), 1e-10)


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: mm.finegray("Surv(time, status * (1 + ill)) ~ arm + x", d),
        lambda d: mm.clogit("ill ~ arm + x + strata(visit)", d),
        lambda d: mm.rates("Surv(time, status) ~ arm + x", d.reset_index(), id="index"),
        lambda d: mm.cch(
            "Surv(time, status) ~ arm + x",
            d,
            subcoh="srs",
            cohort_size=260,
            subset="srs | status == 1",
        ),
        lambda d: mm.ods("dose ~ arm + x", d.assign(srs=True), srs="srs", family="ordinal"),
    ],
)
def test_the_other_regressions(study, fit):
    fit = fit(study)
    ratios = mm.emmeans(fit, "arm", type="response").contrast("trt.vs.ctrl", adjust="none").table
    assert_close(ratios["conf_low"], np.exp(fit.conf_int()[0][:2]), 1e-9)
    assert mm.anova(fit, test="wald").loc["arm", "p_value"] == pytest.approx(
        fit.wald_test("arm").pvalue
    )
    assert len(mm.drop1(fit)) >= 2
    assert mm.compare(fit).bse["(1)"].equals(fit.bse.rename("(1)"))


@pytest.mark.parametrize("df", [1, 2.5, 12, 500, np.inf])
@pytest.mark.parametrize("k", [3, 5, 30])
def test_tukey_equals_the_studentised_range(k, df):
    law, sizes = Largest.of_pairs(k), np.array([0.2, 1.5, 3, 4.5])
    want = stats.studentized_range.sf(sizes * np.sqrt(2), k, df)
    np.testing.assert_allclose(law.pvalues(sizes, np.full(4, df)), want, 5e-5)
    critical = law.critical(0.01, np.array([df]))
    assert stats.studentized_range.sf(critical * np.sqrt(2), k, df) == pytest.approx(0.01, 1e-4)


@pytest.mark.parametrize(
    ("m", "df", "error"), [(2, 5, 2e-5), (3, 20, 1e-4), (4, 8, 2e-4), (12, 40, 5e-4)]
)
def test_dunnett_equals_its_double_integral(m, df, error):
    loads = np.linspace(0.5, 0.85, m)
    correlation = np.outer(loads, loads) + np.diag(1 - loads**2)
    z, sizes = np.linspace(-8, 8, 321)[:, None], np.array([0.5, 1.5, 2.5, 4])

    def inside(s, size):
        ends = [
            special.ndtr((end * s - loads * z) / np.sqrt(1 - loads**2)) for end in (size, -size)
        ]
        given = (ends[0] - ends[1]).prod(axis=1) @ stats.norm.pdf(z[:, 0]) * 0.05
        return given * stats.chi.pdf(s, df, scale=df**-0.5)

    want = [1 - integrate.quad(inside, 0, 4, (size,))[0] for size in sizes]
    np.testing.assert_allclose(
        Largest.of(correlation).pvalues(sizes, np.full(4, df)), want, atol=error
    )


def test_repeated_contrasts_count_once_and_limits_agree_with_tests(study):
    means = mm.emmeans(mm.lm("y ~ arm", study), "arm")
    twice = means.contrast({"a": [1, -1, 0], "b": [-2, 2, 0]}, adjust="mvt").table
    assert_close(twice["p_value"], 2 * [means.pairs(adjust="none").table["p_value"].iloc[0]], 1e-9)
    for adjust in ("tukey", "mvt", "sidak", "scheffe", "bonferroni"):
        pairs = means.pairs(adjust=adjust)
        limits = pairs.tidy(alpha=pairs.table["p_value"].min())[["conf_low", "conf_high"]]
        assert np.abs(limits.to_numpy()).min() < 1e-6


def test_plot_has_a_line_for_each_arm(study):
    means = mm.emmeans(mm.lm("y ~ arm * factor(visit)", study), "~ arm | visit")
    ax = means.plot()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "drug",
        "placebo",
        "surgery",
    ]
    assert_close(ax.lines[1].get_ydata(), means.table.xs("placebo", level="arm")["estimate"], 1e-12)
    pyplot.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: mm.emmeans(fit, "Arm"), "Did you mean 'arm'"),
        (lambda fit: mm.emmeans(fit, "pairwise ~ arm"), r"\.contrast\('pairwise'\)"),
        (lambda fit: mm.emmeans(fit, "arm", at={"arm": "pill"}), "some of 'drug'"),
        (lambda fit: mm.emmeans(fit, "arm", at={"age": 0}), "undefined on the grid"),
        (lambda fit: mm.emmeans(fit, "arm", at={"age": "old"}), "as numbers"),
        (lambda fit: mm.emmeans(fit, "arm", at={"age": [1, 1]}), "different ones"),
        (lambda fit: mm.emmeans(fit, "arm", weights="cells"), "weights must be"),
        (lambda fit: mm.emmeans(fit, "age").pairs(), "only one mean"),
        (lambda fit: mm.emmeans(fit, "arm").contrast("trt.vs.ctrl", ref="pill"), "ref must be"),
        (lambda fit: mm.emmeans(fit, "arm").contrast("consec", adjust="tukey"), "all the pairs"),
        (lambda fit: mm.emmeans(fit, "arm").contrast({"a": [1, -1]}), "a finite weight for each"),
        (lambda fit: mm.emmeans(fit.params, "arm"), "not a Series"),
    ],
)
def test_refusals(study, call, message):
    with pytest.raises(ValueError, match=message) as caught:
        call(mm.lm("y ~ arm + log(age)", study))
    assert caught.errisinstance((mm.DataError, mm.FormulaError))


def test_a_cox_model_has_ratios_within_strata_alone(study):
    fit = mm.coxph("Surv(time, status) ~ arm + x * strata(srs)", study)
    means = mm.emmeans(fit, "arm | srs")
    assert "Only contrasts have a meaning" in str(means)
    assert means.pairs().table["p_value"].notna().all()
    assert means.pairs(by="arm").table["estimate"].isna().all()
    with pytest.raises(mm.DataError, match="relative to a baseline"):
        means.regrid()


def test_trials_and_constants_in_the_grid(study):
    counts = study.groupby(["arm", "visit"], as_index=False)["ill"].agg(k="sum", n="size")[1:]
    grouped = mm.glm("cbind(k, n - k) ~ arm + factor(visit)", counts, family="binomial")
    single = mm.glm(
        "ill ~ arm + factor(visit)", study.query("arm != 'drug' | visit > 1"), family="binomial"
    )
    assert_close(
        *(mm.emmeans(f, "arm", weights="proportional").table for f in (grouped, single)), 1e-6
    )
    fits = (mm.lm(f"y ~ arm + I(age > {k})", study, env={"k": 40}) for k in ("k", 40))
    assert_close(*(mm.emmeans(fit, "arm").table for fit in fits), 1e-10)
