"""The multistage model of carcinogenesis, and its fits."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from scipy import linalg, optimize, special

import medmodels as mm
from medmodels.statespace._stages import Stages

DOCTORS = mm.datasets.load("doctors")
AGES = ("age_start", "age_end")
TOY = mm.Pathway([0.3, 0.01, 0.004], [0.1, 0.12], [0.08, 0.07], step=1)
VARYING = mm.Pathway(
    [lambda age: 0.2 + (age >= 10), 0.02, lambda age: 0.0003 * age],
    birth=[0.3, lambda age: 0.5 - 0.2 * (age > 15)],
    death=[0.25, 0.3],
    step=0.5,
)
RICH = {"stages": 3, "growth": "~ I(dose / 20)", "dose": "dose", "start_age": 20, "acts_on": [1, 3]}


def fit_doctors(formula="cases ~ log1p(dose)", data=DOCTORS, **options):
    return mm.carcinogenesis(formula, data, **{"age": AGES, "exposure": "person_years"} | options)


@pytest.mark.parametrize("model", [TOY, VARYING])
def test_the_simulator_has_the_exact_means_and_survival(model):
    n, ages = 40_000, [12, 25]
    people = model.simulate(ages, n, seed=1)
    cells = people.groupby("age")
    assert (np.abs(cells.mean() - model.cells(ages)) < 4 * cells.std() / n**0.5).all(axis=None)
    free, exact = (people[3] == 0).groupby("age").mean(), model.survival(ages)
    assert (np.abs(free - exact) < 4 * np.sqrt(exact * (1 - exact) / n)).all()


def test_short_steps_give_the_two_stage_hazard():
    """Heidenreich, Luebeck and Moolgavkar (1997)."""
    start, alpha, birth, death, age = 0.1, 1e-4, 1.0, 0.85, np.array([20, 50, 90])
    p, q = np.sort(np.roots([1, birth - death - alpha, -birth * alpha]))
    falls = np.exp(-p * age), np.exp(-q * age)
    want = start / birth * p * q * (falls[1] - falls[0]) / (q * falls[0] - p * falls[1])
    model = mm.Pathway([start, alpha], [birth], [death], step=0.02)
    np.testing.assert_allclose(model.hazard(age), want, 0.01)


def test_detection():
    n = np.arange(300)
    flows = np.diag(0.3 * n[:-1], 1) + np.diag(0.1 * n[1:], -1)
    chances = [linalg.expm((flows - np.diag(flows.sum(axis=1))) * t)[1, 5:].sum() for t in range(9)]
    assert chances[8] == pytest.approx(0.3832, abs=5e-5)
    model = mm.Pathway([0.01], step=1, detection=(0.3, 0.1, 5))
    assert_close(-np.log(model.survival(range(1, 10))), 0.01 * np.cumsum(chances), 1e-9)


def test_a_mixture():
    mixture, ages = (
        mm.PathwayMixture({"a": (0.3, TOY), "b": (0.7, mm.Pathway([0.01], step=1))}),
        [30, 31],
    )
    parts = np.array([0.3 * TOY.survival(ages), 0.7 * np.exp(-0.01 * np.array(ages))])
    assert_close(mixture.survival(ages), parts.sum(axis=0), 1e-12)
    assert_close(mixture.shares([30]).iloc[0], np.diff(parts)[:, 0] / np.diff(parts).sum(), 1e-10)


def test_the_two_stage_fit_of_the_doctors():
    """By the forward recursion of the means, for a step of three months."""
    fit = fit_doctors(growth="~ log1p(dose)")
    in_steps = fit.params * [1, 1, 0.25, 0.25] + [2 * np.log(0.25), 0, 0, 0]
    assert [*in_steps[:2].round(3), *in_steps[2:].round(5)] == [-21.372, 1.116, 0.02784, 0.00044]
    assert round(fit.llf, 3) == -108.951
    assert round(fit.llf + fit.deviance / 2, 3) == -77.533


def test_the_poisson_regressions_of_the_doctors():
    data = DOCTORS.assign(age=DOCTORS["age_start"] + 2.5)
    for terms, params, llf in [
        ("log(age) + log1p(dose)", [-38.9024, 7.1267, 1.1993], -106.793),
        ("log(age - 22.5) + log(dose + 6)", [-28.6507, 4.4785, 1.9398], -103.776),
    ]:
        fit = mm.glm(f"cases ~ {terms}", data, family="poisson", offset="log(person_years)")
        assert [*fit.params.round(4), round(fit.llf, 3)] == [*params, llf]


def test_two_growing_stages_reach_the_known_maximum():
    assert fit_doctors(stages=3, growth="~ log1p(dose)", growing=[1, 2]).llf > -105.9315


@pytest.mark.parametrize("stages", [1, 4, 7])
def test_without_growth_it_is_a_poisson_regression(stages):
    fit = fit_doctors(stages=stages, growth=None)
    gains = np.diff(special.comb(4 * DOCTORS[list(AGES)].to_numpy(), stages) / 4**stages)[:, 0]
    offset = np.log(gains * DOCTORS["person_years"] / 5)
    want = mm.glm("cases ~ log1p(dose)", DOCTORS, family="poisson", offset=offset)
    assert_close([fit.params, fit.bse], [want.params, want.bse], 1e-5)
    assert_close([fit.aic, fit.deviance], [want.aic, want.deviance], 1e-8)
    band, link = fit.predict(interval="confidence"), want.predict(interval="confidence")
    assert_close(band, link, 1e-5)


def test_people_at_risk_are_binomial():
    data = DOCTORS.assign(n=DOCTORS["person_years"] // 50 + 20)
    fit = fit_doctors(data=data, exposure=None, at_risk="n", stages=1, growth=None)
    options = {"family": "binomial", "link": "cloglog", "offset": np.full(72, np.log(5))}
    want = mm.glm("cbind(cases, n - cases) ~ log1p(dose)", data, **options)
    assert_close(fit.params, want.params, 1e-6)
    assert_close([fit.llf, fit.deviance], [want.llf, want.deviance], 1e-8)


@pytest.mark.parametrize("saturation", [False, True])
def test_the_fit_is_the_exact_model_with_rare_mutations(saturation):
    fit = fit_doctors(**RICH, saturation=saturation)
    last = np.exp(fit.params["log saturation"]) if saturation else 1e-13
    for dose in (0, 30.2):
        model, rows = fit.pathway({"dose": [dose]}, [1e-13, last]), DOCTORS.query("dose == @dose")
        gains = np.diff([np.log(model.survival(rows[age])) for age in AGES[::-1]], axis=0)[0]
        # Saturation ignores what the dose does to the loss of cells by mutation.
        np.testing.assert_allclose(
            gains / 5, fit.predict(rows, "rate"), 1e-3 if saturation else 1e-6
        )


@pytest.mark.parametrize("size", [{}, {"exposure": None, "at_risk": "round(person_years)"}])
def test_gradient_and_errors_by_differences(size):
    fit = fit_doctors(**RICH, saturation=True, **size)
    point = fit._estimate.working
    density = fit._groups.likelihood()

    def value(at):
        density.evaluate(at)
        return density.value

    steps, away = np.eye(len(point)), point + 0.1
    slopes = [(value(away + h) - value(away - h)) / 2e-6 for h in 1e-6 * steps]
    value(away)
    assert_close(density.gradient, slopes, 1e-6)
    assert (
        optimize.minimize(lambda at: -value(at), point, method="Nelder-Mead").fun
        > -value(point) - 1e-8
    )
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(s * t * value(point + s * a + t * b) for s, t in signs) / 4e-6 for a in 1e-3 * steps]
        for b in 1e-3 * steps
    ]
    assert_close(np.linalg.inv(fit._estimate.working_cov), -np.array(hessian), 1e-4)


def test_intervals_cover():
    fit = fit_doctors()
    refits = (
        fit.update(data=DOCTORS.assign(cases=y)) for _, y in fit.simulate(300, seed=1).items()
    )
    covered = [((refit.params - fit.params).abs() < 1.96 * refit.bse) for refit in refits]
    assert pd.DataFrame(covered).mean().between(0.92, 0.98).all()


@pytest.mark.parametrize("stages", [2, 5, 12])
@pytest.mark.parametrize("growth", [-40, -6, -1e-3, 0, 1e-9, 1.9, 5, 13])
def test_the_closed_form_is_the_recursion(stages, growth):
    fit = fit_doctors(growth="~ log1p(dose)")
    layout = replace(fit._layout, stages=stages, growing=(1,), shares=np.zeros(stages))
    designs = [fit._rows.x[:9], fit._rows.x[:9]]
    groups = fit._groups._replace(maps=layout.maps(designs, designs))
    groups = groups._replace(fixed=np.tile(layout.fixed, (9, 1)))
    point = np.array([0, 0.3, growth, 0.1 * growth])
    point[0] = 5 - groups.log_totals(point[None])[0]
    faint = groups._replace(fixed=np.maximum(groups.fixed, -600))  # a saturation of exp(-600)
    closed, stepped = groups.likelihood(), faint.likelihood()
    closed.evaluate(point), stepped.evaluate(point)
    assert_close([closed.value, *closed.gradient], [stepped.value, *stepped.gradient], 1e-9)


@pytest.mark.parametrize("options", [{}, RICH | {"saturation": True}])
def test_sampling_by_the_total_is_a_change_of_variables(options):
    fit = fit_doctors(**options)
    point = fit._estimate.working + 0.1
    plain, by_total = (Stages(fit._groups, point - 1, point**0, flag) for flag in (False, True))
    moved = np.append(fit._groups.log_totals(point[None]), point[1:])

    def value(at):
        by_total.evaluate(at)
        return by_total.value

    slopes = [(value(moved + h) - value(moved - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))]
    plain.evaluate(point)
    assert value(moved) == pytest.approx(plain.value, rel=1e-12)
    assert_close(by_total.gradient, slopes, 1e-6)


def test_a_rate_that_changes_at_an_age():
    fits = [
        fit_doctors(data=DOCTORS.assign(old=old), growth="~ old", dose="old", start_age=60)
        for old in (1, (DOCTORS["age_start"] >= 60) * 1)
    ]
    assert_close(*(fit.params for fit in fits), 1e-5)
    ages = {"age_start": [0, 60, 0], "age_end": [60, 75, 75], "dose": [20] * 3, "old": [1] * 3}
    first, second, both = 1 - fits[0].predict(ages, "risk")
    assert first * second == pytest.approx(both)


def test_a_number_of_stages_with_no_maximum_spares_the_others():
    with pytest.warns(mm.ConvergenceWarning, match="stages=12"):
        table = fit_doctors().compare_stages([2, 12])
    assert table["converged"].tolist() == table["aic"].notna().tolist() == [True, False]


def test_a_saturated_pathway_names_its_feasible_rates():
    fit = fit_doctors("cases ~ 1", saturation=True)
    with pytest.raises(mm.DataError, match="give about") as error:
        fit.pathway(None, 1e-12)
    low, high = map(float, str(error.value).split("about ")[1][:-1].split(" to "))
    for rate in (1.1 * low, 0.9 * high):
        model = pickle.loads(pickle.dumps(fit.pathway(None, rate)))
        risk = fit.predict({"age_start": [0], "age_end": [75]}, "risk")
        assert_close(1 - model.survival([75]), risk, 1e-3)


def test_profile_limits():
    fit = fit_doctors()
    for limit in fit.conf_int(method="profile").loc["log1p(dose)"]:
        held = fit_doctors("cases ~ 1", offset=limit * np.log1p(DOCTORS["dose"]))
        assert 2 * (fit.llf - held.llf) == pytest.approx(3.841459, abs=1e-5)


def test_states_and_forecasts():
    fit = fit_doctors(**RICH)
    rows = DOCTORS.query("dose == 30.2")
    cells = fit.pathway(rows[:1], [1e-9, 1e-7]).cells(rows["age_end"])[[1, 2]]
    assert_close(
        fit.states.loc[rows.index] / [1e-16, 1e-7] / cells.to_numpy(), np.ones((8, 2)), 1e-6
    )
    later = pd.DataFrame({"age_start": [80, 85], "age_end": [85, 90], "dose": 30.2})
    want = fit.predict(later, "rate", interval="confidence")
    assert_close(fit.forecast(2).loc[rows.index[-1]], want, 1e-10)


def test_the_non_smokers_posterior_converges():
    assert fit_doctors("cases ~ 1", subset="dose == 0", method="bayes", seed=1).converged


@pytest.mark.parametrize(
    "options", [{}, {"stages": 4, "dose": "dose", "start_age": 20}, {"saturation": True}]
)
def test_the_doctors_posterior_converges(options):
    fit = fit_doctors(method="bayes", seed=1, **options)
    assert fit.diagnostics["r_hat"].max() < 1.01
    assert fit.diagnostics["ess_bulk"].min() > 400
    assert fit.fittedvalues.sum() == pytest.approx(201, rel=0.02)
    assert pickle.loads(pickle.dumps(fit)).predict(interval="confidence").shape == (72, 4)


def test_order_splitting_and_units_change_nothing():
    fit = fit_doctors(**RICH)
    halves = DOCTORS.assign(person_years=DOCTORS["person_years"] / 2)
    split = pd.concat([halves, halves.assign(cases=0), DOCTORS[:1].assign(dose=np.nan)])
    other = fit.update(data=split.sample(frac=1, random_state=1))
    assert_close([other.params, other.bse], [fit.params, fit.bse], 1e-4)
    months = DOCTORS * [12, 12, 1, 12, 1]
    other = fit_doctors(data=months, step=3, **RICH | {"start_age": 240})
    assert_close(other.fittedvalues, fit.fittedvalues, 1e-6)


def test_anova_and_aliases():
    small, large = fit_doctors(), fit_doctors(growth="~ log1p(dose)")
    assert mm.anova(small, large)["statistic"].iloc[1] == pytest.approx(2 * (large.llf - small.llf))
    with pytest.raises(mm.DataError, match="not nested"):
        mm.anova(fit_doctors("cases ~ 1", growth="~ dose"), fit_doctors("cases ~ dose + I(dose^2)"))
    with pytest.raises(mm.DataError, match="different kinds"):
        mm.anova(small, fit_doctors(stages=3))
    with pytest.warns(mm.AliasWarning, match="growth:I"):
        twice = fit_doctors(growth="~ log1p(dose) + I(2 * log1p(dose))")
    assert_close(twice.params.dropna(), large.params, 1e-5)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"age": "age_start"}, "must be a pair"),
        ({}, {"age": AGES[::-1]}, "must be above it"),
        ({"age_end": DOCTORS["age_end"] - 1}, {}, "age_end \\+ 1"),
        ({"age_end": DOCTORS["age_end"] - 0.1}, {}, "off the grid"),
        ({}, {"exposure": None}, "Give either"),
        ({"person_years": 0}, {}, "must be positive"),
        ({"cases": DOCTORS["cases"] / 2}, {}, "whole count"),
        ({}, {"offset": "log(person_years)"}, "count twice"),
        ({}, {"stages": 1}, "growth=None"),
        ({}, {"growth": "dose"}, "one-sided"),
        ({}, {"growth": "~ 0 + dose"}, "intercepts"),
        ({}, {"growing": 2}, "growing must be"),
        ({}, {"start_age": 20}, "go together"),
        ({}, {"start_age": 20, "dose": "dos"}, "Did you mean 'dose'"),
        ({}, {"stages": 3, "growing": [1, 2], "method": "bayes"}, "which stage"),
        ({"rare": DOCTORS["cases"] == 0}, {"formula": "cases ~ rare"}, "do not determine.*rare"),
        ({}, {"growth": "~ I(age_start >= 60)"}, "would act from birth"),
        (
            {"s": ["no", "yes"] * 36},
            {"formula": "cases ~ s", "dose": "s", "start_age": 9},
            "number",
        ),
        (
            {},
            {"formula": "cases ~ log(dose)", "subset": "dose > 0", "dose": "dose", "start_age": 20},
            "log1p",
        ),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(ValueError, match=message):
        fit_doctors(data=DOCTORS.assign(**changes), **options)


def test_a_hazard_that_does_not_level_off():
    steep = DOCTORS.assign(cases=np.round(np.exp((DOCTORS["age_end"] / 35) ** 2)), person_years=1e4)
    with pytest.raises(mm.DataError, match="does not level off"):
        fit_doctors("cases ~ 1", steep, saturation=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda: mm.Pathway(["a"]),
        lambda: mm.Pathway([1, 0.1], birth=[None]),
        lambda: mm.Pathway([lambda age: [1, 2]]),
        lambda: mm.Pathway([1], detection=("a", 1, 1)),
    ],
)
def test_rates_must_be_numbers(make):
    with pytest.raises(mm.DataError, match="number"):
        make()
