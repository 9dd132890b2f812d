"""The simulation study of outcome-dependent designs. tools/simulate_sampling.py runs all of it."""

from dataclasses import dataclass, field, replace
from functools import partial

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
METHODS = ("estimated", "ml", "weighted")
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
    estimators: tuple = ("ods", *METHODS)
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
        if estimator in METHODS:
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

    def errors(self, estimator, drawn):
        """Those of the coefficients and of the curve, with their standard errors."""
        cohort, study = drawn
        if estimator == "random":
            fit = self.fit_at_random(cohort, int(study["sampled"].sum()))
        else:
            fit = self.fit(estimator, study)
        truth = pd.Series(self.effects)
        if self.family not in ("ordinal", "cox") and not self.curve:
            truth = pd.Series({"Intercept": self.intercept, **self.effects})
        table = pd.DataFrame(
            {"estimate": fit.params[truth.index] - truth, "std_error": fit.bse[truth.index]}
        )
        if not self.curve:
            return table
        at = np.quantile(cohort["x"], GRID)
        seen = cohort["x"].head(fit.nobs) if estimator == "random" else study["x"].dropna()
        band = fit.curve(at=at).set_axis(["curve"] * len(at))
        band["estimate"] = band["fit"] - (self.curve(at) - self.curve(seen).mean())
        return pd.concat([table, band.rename(columns={"se": "std_error"})[table.columns]])

    def summarise(self, replicates):
        """Bias in standard deviations, coverage in percent, and mean squared error."""
        analyses = {name: partial(self.errors, name) for name in (*self.estimators, "random")}
        terms = [*self.effects, *["curve"] * bool(self.curve)]
        terms += ["Intercept"] * (self.family not in ("ordinal", "cox") and not self.curve)
        study = mm.simulation(
            self.draw, analyses, replicates, truth=dict.fromkeys(terms, 0), seed=SEED
        )
        assert study.failures.empty, study
        table = study.table
        return table.assign(
            bias=table["bias"] / table["sd"],
            coverage=100 * table["coverage"],
            mse=table["rmse"] ** 2,
        )


def hump(x):
    return np.sin(1.5 * x) * np.exp(-0.15 * x)


def case_cohort(exposure, intercept):
    return Design("cox", exposure, MILD, 6000, 900, (0, np.inf), CASE_COHORT, intercept)


ALL = {"x": 0.5, "z": 0.5, "sex": -0.5}
MILD = {"x": 0.3, "z": 0.3, "sex": -0.3}
BY_SEX = {"x": 0.5, "sex": -0.5}
OTHERS = {"z": 0.5, "sex": -0.5}
GAUSSIAN = Design("gaussian", "skewed", ALL, 3000, 350, (75, 0, 75), cutpoints=(0.2, 2.8))
BINARY = Design("binomial", "normal", BY_SEX, 4000, 350, (0, 150), intercept=-2)
ORDINAL = Design("ordinal", "normal", BY_SEX, 3000, 350, (75, 0, 0, 75))
POISSON = replace(GAUSSIAN, family="poisson", intercept=0, cutpoints=(0, 2))
CURVED = {"effects": OTHERS, "estimators": METHODS, "curve": hump}
WITHIN = {"exposure": "skewed", "cohort": 4000, "n_srs": 200, "auxiliary": "high"}

DESIGNS = {
    "Gaussian, normal, alone": replace(
        GAUSSIAN, exposure="normal", effects={"x": 0.5}, n_srs=300, cutpoints=(-0.1, 2.1)
    ),
    "Gaussian, skewed, cells": replace(
        GAUSSIAN, exposure="skewed by sex", effects=BY_SEX, cutpoints=(0.5, 2.6)
    ),
    "Gaussian, skewed, kernel": GAUSSIAN,
    "Gaussian, skewed, continuous auxiliary": replace(
        GAUSSIAN, estimators=METHODS[:2], auxiliary="w"
    ),
    "Binary, normal, cells": BINARY,
    "Binary, skewed, discrete auxiliary": replace(
        BINARY, effects=ALL, n_supplement=(0, 75), intercept=-2.2, **WITHIN
    ),
    "Ordinal, normal, cells": ORDINAL,
    "Ordinal, skewed, discrete auxiliary": replace(
        ORDINAL, effects=MILD, n_supplement=(35, 0, 0, 35), **WITHIN
    ),
    "Poisson, normal, cells": replace(
        POISSON, exposure="normal", effects={"x": 0.3, "sex": -0.3}, intercept=0.5
    ),
    "Poisson, gamma, kernel": replace(
        POISSON, exposure="gamma", effects={"x": 0.2, "z": 0.2, "sex": -0.2}
    ),
    "Spline, Gaussian, normal": replace(
        GAUSSIAN, exposure="normal", cutpoints=(-0.5, 2.1), **CURVED
    ),
    "Spline, Gaussian, skewed": replace(GAUSSIAN, cutpoints=(0.2, 2.5), **CURVED),
    "Spline, binary, skewed": replace(
        BINARY, exposure="skewed", n_srs=400, n_supplement=(0, 300), **CURVED
    ),
    "Cox, normal": case_cohort("normal", -3),
    "Cox, gamma": case_cohort("gamma", -3.7),
}
# Designs that strain the estimators, to show where their limits lie.
HARD = {
    "Small sample": replace(GAUSSIAN, cohort=800, n_srs=60, n_supplement=(30, 0, 30)),
    "Large cohort": replace(GAUSSIAN, cohort=44_000, n_srs=800, n_supplement=(100, 0, 100)),
    "Interaction of x and z": replace(GAUSSIAN, effects={**ALL, "x:z": 0.3}, cutpoints=(0.1, 3.2)),
    "Poisson": replace(POISSON, effects={"x": 0.25, "z": 0.25, "sex": -0.25}),
    "Cox": case_cohort("skewed", -3.5),
}
# One of each family, for the other tests.
SMALL = {
    "gaussian": Design("gaussian", "skewed", ALL, 700, 90, (25, 0, 25), cutpoints=(0.2, 2.8)),
    "binomial": Design("binomial", "skewed", ALL, 700, 90, (0, 50), intercept=-1.5),
    "poisson": Design(
        "poisson",
        "gamma",
        {"x": 0.3, "z": 0.2, "sex": -0.3},
        700,
        90,
        (20, 0, 30),
        intercept=0,
        cutpoints=(0, 3),
    ),
    "ordinal": Design("ordinal", "skewed", ALL, 700, 110, (25, 0, 0, 25)),
}


def draw(family, seed=1, **changes):
    """The complete cohort, the study, and the options that describe its design."""
    design = replace(SMALL[family], **changes)
    options = {"family": family, "cutpoints": design.cutpoints}
    return *design.draw(np.random.default_rng(seed)), options
