"""Simulate the studies of Vaida, Ghosh and Liu (2008), and print the tables of the manual."""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import medmodels as mm

SET_POINT = {"b1": 1.575, "b2": 0.424, "b3": 3.561, "b4": 1.547}
CURVE = "exp(b1) + exp(b2) / (1 + exp((day - exp(b3)) / exp(b4)))"
LINES = {"Intercept": 5, "early": 0.6, "I(day - 50)": -0.00348}
KNOTS = {
    "Intercept": 16.89,
    "slope before": 0.4,
    "slope after": 0.017,
    "mean knot": 3.6,
    "sd(Intercept)": 5.06,
    "sd(Residual)": 1.59,
    "dropout: Intercept": -3.475,
    "dropout: log knot": -0.035,
    "dropout: level": -0.066,
}


def visits(rng, n=320):
    """About 800 visits, on three assays. They give about the standard errors of Table 7.1."""
    subject = np.arange(n).repeat(np.minimum(rng.geometric(0.385, n), 14))
    gaps = pd.Series(rng.uniform(4, 30, len(subject)))
    day = gaps.groupby(subject).cumsum() - gaps + 14 + rng.exponential(30, n)[subject]
    limit = rng.choice(np.log10([75_000, 500_000, 750_000]), n, p=[0.05, 0.15, 0.8])[subject]
    return pd.DataFrame({"id": subject, "day": day, "limit": limit}).query("day <= 180")


def set_point(rng):
    """Their equation 7.10, at the estimates of Table 7.1."""
    data, (b1, b2, b3, b4) = visits(rng), SET_POINT.values()
    fall = np.exp(b2) / (1 + np.exp((data["day"] - np.exp(b3)) / np.exp(b4)))
    level = np.exp(rng.normal(b1, 0.139, 320))[data["id"]]
    return data.assign(y=level + fall + rng.normal(0, 0.554, len(data)))


def lines(rng):
    """The level, the slope and the variances of equation 7.12, with a step for its curve."""
    data = visits(rng).assign(early=lambda d: 1 * (d["day"] < 34))
    sds, (level, step, slope) = np.array([5 * 0.133, 0.0071]), LINES.values()
    b = rng.multivariate_normal([level, slope], np.outer(sds, sds) * [[1, 0.17], [0.17, 1]], 320)
    mean = b[data["id"], 0] + step * data["early"] + b[data["id"], 1] * (data["day"] - 50)
    return data.assign(y=mean + rng.normal(0, 0.512, len(data)))


def rebound(rng, n=164):
    """Their model 6, at the estimates of Table 7.3."""
    level, before, after, mean, spread, noise, *hazard = KNOTS.values()
    knot, b = rng.exponential(mean, n), rng.normal(0, spread, n)
    end = rng.exponential(np.exp(-hazard[0] - hazard[1] * np.log(knot) - hazard[2] * b))
    data = pd.DataFrame(
        {"id": range(n), "knot": knot, "b": b, "end": end.clip(max=48), "left": end < 48}
    )
    weeks = pd.DataFrame({"week": [0, 2, 4, 8, 16, 24, 32, 40, 48]})
    data = data.merge(weeks, how="cross").query("week <= end")
    gap = data["week"] - data["knot"]
    mean = level + data["b"] + before * gap.clip(upper=0) + after * gap.clip(0)
    return data.assign(y=mean + rng.normal(0, noise, len(data)))


def linear(response, data):
    return mm.lmec(f"{response} ~ early + I(day - 50) + (day | id)", data)


def nonlinear(response, data, method="ml"):
    start = {"b1": 1.5, "b2": 0.5, "b3": 3.5, "b4": 1.5}
    return mm.nlme(f"{response} ~ {CURVE}", data, random="b1 ~ 1 | id", start=start, method=method)


def posterior(data):
    fit = mm.changepoint(
        "y ~ 1 | id", data, time="week", dropout="Surv(end, left)", seed=1, progress=False
    )
    limits = fit.draws.quantile([0.025, 0.975]).T.set_axis(["conf_low", "conf_high"], axis=1)
    return limits.assign(estimate=fit.draws.mean()) if fit.converged else fit


def report(study, title):
    for names, row in study.table.iterrows():
        cells = [title, *np.atleast_1d(names), f"{row['truth']:g}", f"{row['n']:.0f}"]
        print(
            "|",
            " | ".join([*cells, f"{row['bias'] / row['sd']:.2f}", f"{row['coverage']:.1%}"]),
            "|",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--posteriors", type=int, default=40)
    options = parser.parse_args()
    responses = {"censored": "Censored(y, above=limit)", "substituted": "pmin(y, limit)"}
    for title, draw, fit, truth in (
        ("lmec", lines, linear, LINES),
        ("nlme", set_point, nonlinear, SET_POINT),
    ):
        analyses = {name: partial(fit, response) for name, response in responses.items()}
        if title == "nlme":
            analyses["linearised"] = partial(fit, responses["censored"], method="lindstrom-bates")
        data = pd.concat(draw(np.random.default_rng(k)) for k in range(50))
        print(f"{len(data) / 50:.0f} rows, {(data['y'] >= data['limit']).mean():.0%} censored")
        report(mm.simulation(draw, analyses, options.replicates, truth=truth, seed=7), title)
    if options.posteriors:
        report(
            mm.simulation(rebound, posterior, options.posteriors, truth=KNOTS, seed=7),
            "changepoint",
        )


if __name__ == "__main__":
    main()
