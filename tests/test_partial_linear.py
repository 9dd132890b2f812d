"""The partial linear model against dense smoothers, and its coverage."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit

import medmodels as mm


def smoother(at, times, weights, width):
    rows = []
    for t in at:
        near = weights * np.maximum(1 - ((times - t) / width) ** 2, 0)
        x = np.column_stack([np.ones(len(times)), times - t])
        rows.append(np.linalg.pinv(x.T * near @ x)[0] @ (x.T * near))
    return np.array(rows)


def simulate(rng, n):
    t, subject = rng.uniform(0, 10, 5 * n), np.repeat(range(n), 5)
    x = rng.normal(size=(5 * n, 3)) + np.sin(t)[:, None]
    y = np.sin(t) + x[:, 0] + rng.normal(size=n)[subject] + rng.normal(size=5 * n)
    return pd.DataFrame(x, columns=[*"abc"]).assign(
        y=y, t=t, id=subject, w=rng.uniform(1, 2, 5 * n)
    )


@pytest.fixture
def data():
    return simulate(np.random.default_rng(0), 40)


def test_profile_least_squares_equals_the_dense_formulas(data):
    fit = mm.partial_linear(
        "y ~ a + b | id", data, time="t", bandwidth=1.5, weights="w", offset="c"
    )
    t, w, x, y = (
        data["t"].values,
        data["w"].values,
        data[["a", "b"]].values,
        (data["y"] - data["c"]).values,
    )
    rest = np.eye(200) - smoother(t, t, w, 1.5)
    solver = np.linalg.solve((rest @ x).T * w @ rest @ x, (rest @ x).T * w)
    coef = solver @ rest @ y
    errors = rest @ (y - x @ coef)
    pulls = (solver * errors).reshape(2, 40, 5).sum(axis=2)
    assert_close(fit.params, coef, 1e-9)
    assert_close(fit.cov_params(), pulls @ pulls.T * 40 / 39, 1e-9)
    assert_close(fit.resid, errors, 1e-8)
    assert_close(fit.predict(data), fit.fittedvalues, 1e-9)
    band = fit.baseline()
    s, centred = smoother(band.index, t, w, 1.5), x - np.average(x, axis=0, weights=w)
    moves = (s * errors).reshape(-1, 40, 5).sum(axis=2) - s @ centred @ pulls
    assert_close(band["fit"], s @ (y - centred @ coef), 1e-8)
    assert_close(band["se"], np.linalg.norm(moves, axis=1), 1e-8)
    assert np.isnan(fit.predict(data[:1].assign(t=11))).all()


def test_the_extreme_bandwidths_are_a_line_and_a_factor(study):
    for width, term in ((1e6, "visit"), (0.5, "factor(visit)")):
        fit = mm.partial_linear("y ~ x + arm | id", study, time="visit", bandwidth=width)
        plain = mm.glm(f"y ~ x + arm + {term} | id", study)
        assert_close(
            fit.tidy()[["estimate", "std_error"]],
            plain.tidy()[["estimate", "std_error"]][1:4],
            1e-6,
        )


def test_the_bandwidth_best_predicts_each_subject(data):
    fit = mm.partial_linear("y ~ 1 | id", data, time="t")
    t, y, others = (
        data["t"].values,
        data["y"].values,
        data["id"].values != data["id"].values[:, None],
    )

    def loss(width):
        return sum((y[i] - smoother(t[[i]], t, others[i], width)[0] @ y) ** 2 for i in range(200))

    step = 200 ** (1 / 23)
    assert loss(fit.bandwidth) < min(loss(fit.bandwidth * step), loss(fit.bandwidth / step))


def test_order_units_and_frequencies_change_nothing(data):
    counts = data["id"] % 2 + 1
    copies = pd.concat([data, data[counts > 1].assign(id=data["id"] + 100)]).sample(
        frac=1, random_state=0
    )
    fit = mm.partial_linear("y ~ a + b | id", data, time="t", freq_weights=counts)
    other = mm.partial_linear("I(y + 1e6) ~ I(a + 2000) + b | id", copies, time="t * 365 + 7e5")
    assert_same_fit(fit, other, 1e-7)
    assert_close(fit.baseline()["se"], other.baseline()["se"], 1e-6)


def test_a_function_of_time_is_aliased(data):
    with pytest.warns(mm.AliasWarning, match="age"):
        fit = mm.partial_linear("y ~ a + age | id", data.assign(age=50 + data["t"]), time="t")
    assert fit.params["a"] == pytest.approx(
        mm.partial_linear("y ~ a | id", data, time="t").params["a"]
    )


def test_intervals_cover_and_scad_finds_the_term():
    rng, covered, found = np.random.default_rng(1), [], []
    for _ in range(100):
        fit = mm.partial_linear("y ~ a + b + c | id", simulate(rng, 80), time="t", bandwidth=1.5)
        covered.append((fit.conf_int()[0] < [1, 0, 0]) & (fit.conf_int()[1] > [1, 0, 0]))
        found.append(mm.penalized(fit, penalty="scad").terms)
    assert 0.92 < np.mean(covered) < 0.98
    assert all("a" in terms for terms in found)
    assert np.mean([terms == ["a"] for terms in found]) > 0.6


def test_an_interaction_with_time_can_be_chosen(data):
    data["y"] += data["t"] * data["b"]
    with pytest.warns(mm.AliasWarning):
        fit = mm.partial_linear("y ~ a + c + t * b | id", data, time="t")
    plain = mm.partial_linear("y ~ a + c + b + t:b | id", data, time="t")
    assert fit.bandwidth == plain.bandwidth
    assert mm.penalized(fit, penalty="scad").terms == ["a", "b", "t:b"]


def test_the_scale_allows_for_the_smoother(study):
    fit = mm.partial_linear("y ~ x + arm", study, time="age", bandwidth=0.5)
    assert fit.glance()["scale"][0] == pytest.approx(
        mm.lm("y ~ x + arm + factor(age)", study).scale
    )
    assert "Only contrasts" in str(mm.emmeans(fit, "arm").summary())
