"""The simulation study of outcome-dependent designs. tools/simulate_sampling.py runs all of it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

import medmodels as mm

SEED = 2007
THRESHOLDS = [-1.5, 0.5, 2.5]
GRID = np.linspace(0.1, 0.9, 17)  # the quantiles of the exposure at which a band is judged
EXPOSURES = {
    "normal": lambda z, sex, noise: noise,
    "skewed": lambda z, sex, noise: np.exp(0.4 * z + 0.4 * sex + 0.5 * noise),
    "skewed by sex": lambda z, sex, noise: np.exp(0.6 * sex + 0.5 * noise),
    # A gamma variable of shape 4, by Wilson and Hilferty's cube. Its tail is light enough for the
    # mean of a Poisson outcome or a hazard to be finite.
    "gamma": lambda z, sex, noise: (35 / 36 + (0.5 * z + 0.3 * sex + 0.85 * noise) / 6) ** 3 * 2,
}
TWO_PHASE = ("estimated", "ml", "weighted")
CASE_COHORT = ("Prentice", "SelfPrentice", "LinYing", "I.Borgan", "II.Borgan")


@dataclass(frozen=True)
class Design:
    """A population, and a sample of it. The first of `effects` is the exposure's."""

    family: str
    exposure: str
    effects: dict
    cohort: int
    n_srs: int
    n_supplement: tuple
    estimators: tuple = ("ods", *TWO_PHASE)
    intercept: float = 1.0
    cutpoints: tuple | None = None
    auxiliary: str | None = (
        None  # "w" predicts x; the samples are drawn within the levels of "high"
    )
    curve: object = field(default=None, compare=False)

    @property
    def formula(self):
        terms = " + ".join(["pspline(x)"] * bool(self.curve) + list(self.effects))
        return f"{'Surv(time, y)' if self.family == 'cox' else 'y'} ~ {terms}"

    def population(self, rng):
        n = self.cohort
        z, sex = rng.normal(size=n), (rng.random(n) < 0.4).astype(float)
        x = EXPOSURES[self.exposure](z, sex, rng.normal(size=n))
        w = x + rng.normal(0, 0.6, n)
        data = {"x": x, "z": z, "sex": sex, "w": w, "high": w > 1.5, "x:z": x * z}
        eta = sum(effect * data[name] for name, effect in self.effects.items())
        eta = eta + (self.curve(x) if self.curve else 0)
        if self.family == "gaussian":
            data["y"] = self.intercept + eta + rng.normal(size=n)
        elif self.family == "binomial":
            data["y"] = (rng.random(n) < expit(self.intercept + eta)).astype(int)
        elif self.family == "poisson":
            data["y"] = rng.poisson(np.exp(self.intercept + eta))
        elif self.family == "ordinal":
            data["y"] = np.searchsorted(THRESHOLDS, eta + rng.logistic(size=n))
        else:
            event, end = rng.exponential(np.exp(-self.intercept - eta)), rng.uniform(0, 2, n)
            data |= {"time": np.minimum(event, end), "y": (event <= end).astype(int)}
        return pd.DataFrame(data)

    def draw(self, rng):
        """The whole cohort, and the same with x known only in the sample."""
        cohort = self.population(rng)
        study = mm.ods_sample(
            cohort,
            "y",
            n_srs=self.n_srs,
            n_supplement=self.n_supplement,
            cutpoints=self.cutpoints,
            auxiliary="high" if self.auxiliary == "high" else None,
            phase2="x",
            seed=rng,
        )
        return cohort, study

    def fit(self, estimator, study):
        options = {"family": self.family, "cutpoints": self.cutpoints, "auxiliary": self.auxiliary}
        if estimator in TWO_PHASE:
            return mm.twophase(self.formula, study, phase2="x", method=estimator, **options)
        if estimator == "ods":
            return mm.ods(self.formula, study, srs="srs", **options)
        strata = {"stratum": "high"} if "Borgan" in estimator else {}
        drawn = study["srs"].fillna(False)
        return mm.cch(self.formula, study, subcoh=drawn, method=estimator, **strata)

    def fit_at_random(self, cohort, size):
        """The ordinary fit to a simple random sample."""
        rows = cohort.head(size)
        if self.family == "cox":
            return mm.coxph(self.formula, rows)
        return mm.twophase(self.formula, rows, phase2="x", family=self.family)

    def replicate(self, number):
        """For each estimator: the coefficients' errors, their SEs, and the band's coverage."""
        cohort, study = self.draw(np.random.default_rng([SEED, number]))
        fits = {name: self.fit(name, study) for name in self.estimators}
        fits["random"] = self.fit_at_random(cohort, int(study["sampled"].sum()))
        truth = pd.Series(self.effects)
        if self.family not in ("ordinal", "cox") and not self.curve:
            truth = pd.Series({"Intercept": self.intercept, **self.effects})
        rows = []
        for name, fit in fits.items():
            errors, bse = fit.params[truth.index] - truth, fit.bse[truth.index]
            rows += zip([name] * len(truth), truth.index, errors, bse, strict=True)
            if self.curve:
                at = np.quantile(cohort["x"], GRID)
                seen = cohort["x"].head(fit.nobs) if name == "random" else study["x"].dropna()
                band = fit.curve(at=at)
                errors = band["fit"] - (self.curve(at) - self.curve(seen).mean())
                rows += zip([name] * len(at), ["curve"] * len(at), errors, band["se"], strict=True)
        return rows


def summarise(replicates):
    """Bias in standard deviations, coverage in percent, and mean squared error."""
    rows = pd.DataFrame([row for rows in replicates for row in rows])
    rows.columns = ["estimator", "term", "error", "se"]
    rows["covered"] = 100.0 * (rows["error"].abs() <= 1.959964 * rows["se"])
    rows["square"] = rows["error"] ** 2
    groups = rows.groupby(["estimator", "term"], sort=False)
    table = groups[["error", "covered", "square"]].mean()
    table.columns = ["bias", "coverage", "mse"]
    return table.assign(bias=table["bias"] / groups["error"].std())


def hump(x):
    return np.sin(1.5 * x) * np.exp(-0.15 * x)


ALL = {"x": 0.5, "z": 0.5, "sex": -0.5}
MILD = {"x": 0.3, "z": 0.3, "sex": -0.3}
BY_SEX = {"x": 0.5, "sex": -0.5}
OTHERS = {"z": 0.5, "sex": -0.5}
TAILS, ENDS = (75, 0, 75), (75, 0, 0, 75)
DESIGNS = {
    "Gaussian, normal, alone": Design("gaussian", "normal", {"x": 0.5}, 3000, 300, TAILS, cutpoints=(-0.1, 2.1)),
    "Gaussian, skewed, cells": Design("gaussian", "skewed by sex", BY_SEX, 3000, 350, TAILS, cutpoints=(0.5, 2.6)),
    "Gaussian, skewed, kernel": Design("gaussian", "skewed", ALL, 3000, 350, TAILS, cutpoints=(0.2, 2.8)),
    "Gaussian, skewed, continuous auxiliary": Design("gaussian", "skewed", ALL, 3000, 350, TAILS, TWO_PHASE[:2], cutpoints=(0.2, 2.8), auxiliary="w"),
    "Binary, normal, cells": Design("binomial", "normal", BY_SEX, 4000, 350, (0, 150), intercept=-2),
    "Binary, skewed, discrete auxiliary": Design("binomial", "skewed", ALL, 4000, 200, (0, 75), intercept=-2.2, auxiliary="high"),
    "Ordinal, normal, cells": Design("ordinal", "normal", BY_SEX, 3000, 350, ENDS),
    "Ordinal, skewed, discrete auxiliary": Design("ordinal", "skewed", MILD, 4000, 200, (35, 0, 0, 35), auxiliary="high"),
    "Poisson, normal, cells": Design("poisson", "normal", {"x": 0.3, "sex": -0.3}, 3000, 350, TAILS, intercept=0.5, cutpoints=(0, 2)),
    "Poisson, gamma, kernel": Design("poisson", "gamma", {"x": 0.2, "z": 0.2, "sex": -0.2}, 3000, 350, TAILS, intercept=0, cutpoints=(0, 2)),
    "Spline, Gaussian, normal": Design("gaussian", "normal", OTHERS, 3000, 350, TAILS, TWO_PHASE, cutpoints=(-0.5, 2.1), curve=hump),
    "Spline, Gaussian, skewed": Design("gaussian", "skewed", OTHERS, 3000, 350, TAILS, TWO_PHASE, cutpoints=(0.2, 2.5), curve=hump),
    "Spline, binary, skewed": Design("binomial", "skewed", OTHERS, 4000, 400, (0, 300), TWO_PHASE, intercept=-2, curve=hump),
    "Cox, normal": Design("cox", "normal", MILD, 6000, 900, (0, np.inf), CASE_COHORT, intercept=-3),
    "Cox, gamma": Design("cox", "gamma", MILD, 6000, 900, (0, np.inf), CASE_COHORT, intercept=-3.7),
}  # fmt: skip
# Designs that strain the estimators, to show where their limits lie.
HARD = {
    "Small sample": Design("gaussian", "skewed", ALL, 800, 60, (30, 0, 30), cutpoints=(0.2, 2.8)),
    "Large cohort": Design("gaussian", "skewed", ALL, 44_000, 800, (100, 0, 100), cutpoints=(0.2, 2.8)),
    "Interaction with a continuous covariate": Design("gaussian", "skewed", {**ALL, "x:z": 0.3}, 3000, 350, TAILS, cutpoints=(0.1, 3.2)),
    "Poisson, log-normal exposure": Design("poisson", "skewed", {"x": 0.25, "z": 0.25, "sex": -0.25}, 3000, 350, TAILS, intercept=0, cutpoints=(0, 2)),
}  # fmt: skip
