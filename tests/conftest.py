"""One small study that every model can be fitted to."""

from dataclasses import dataclass, field
from inspect import signature

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import medmodels as mm

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def study():
    rng = np.random.default_rng(11)
    n = 240
    subject = np.repeat(np.arange(60), 4)
    arm = rng.choice(["drug", "placebo", "surgery"], 60)[subject]
    x, dose = rng.normal(size=n), rng.integers(1, 9, n)
    eta = 0.5 * x + 0.4 * (arm == "placebo") + rng.normal(0, 0.6, 60)[subject]
    frame = pd.DataFrame(
        {
            "id": subject,
            "visit": np.tile(np.arange(1, 5), 60),
            "arm": arm,
            "x": x,
            "dose": dose,
            "age": rng.integers(30, 80, 60)[subject],
            "w": rng.uniform(0.5, 2, n),
            "y": eta + rng.normal(size=n),
            "ill": (rng.random(n) < 1 / (1 + np.exp(-eta))).astype(int),
            "time": np.ceil(40 * rng.exponential(np.exp(-eta))),
            "status": (rng.random(n) < 0.75).astype(int),
        }
    )
    # A costly assay, made on a random half and on those of the rest with a high outcome.
    frame["srs"] = (rng.random(n) < 0.5) | (frame.index < 12)
    assay = rng.normal(size=n) + 0.3 * frame["y"]
    return frame.assign(assay=assay.where(frame["srs"] | (frame["y"] > 1.2)))


@dataclass
class Model:
    fitter: object
    template: str
    options: dict = field(default_factory=dict)
    rtol: float = 1e-8  # between fits that differ only in their rounding

    @property
    def weights(self):
        """The option that weights rows. Some models take frequencies alone."""
        return "weights" if "weights" in signature(self.fitter).parameters else "freq_weights"

    def __call__(self, terms, data, **options):
        return self.fitter(self.template.format(terms), data, **{**self.options, **options})


MODELS = {
    "lm": Model(mm.lm, "y ~ {}"),
    "glm": Model(mm.glm, "ill ~ {}", {"family": "binomial"}),
    "gee": Model(mm.gee, "ill ~ {} | id", {"family": "binomial", "corstr": "ar1", "time": "visit"}),
    "mvprobit": Model(
        mm.mvprobit, "ill ~ {} | id", {"corstr": "ar1", "time": "visit", "points": 64}, 1e-5
    ),
    "coxph": Model(mm.coxph, "Surv(time, status) ~ {}"),
    "coxme": Model(mm.coxme, "Surv(time, status) ~ {} | id", {"distribution": "gamma"}, 1e-5),
    "survreg": Model(mm.survreg, "Surv(time, status) ~ {}"),
    "lmer": Model(mm.lmer, "y ~ {} | id"),
    "lmec": Model(mm.lmec, "Censored(y, below=-0.8) ~ {} | id", rtol=1e-5),
    "mmrm": Model(mm.mmrm, "y ~ {} + us(visit | id)"),
    "glmer": Model(mm.glmer, "ill ~ {} | id", rtol=1e-5),  # its Hessian is a difference quotient
    # The safeguards have tests of their own: they would take copies of the study for evidence.
    "ods": Model(mm.ods, "y ~ {}", {"srs": "srs", "cutpoints": [-0.5, 1.2], "safeguards": False}),
    "twophase": Model(
        mm.twophase, "y ~ assay + {}", {"phase2": "assay", "cutpoints": 1.2, "safeguards": False}
    ),
}


@pytest.fixture(params=MODELS)
def model(request):
    """Each fitter in turn, called as model(terms, data, **options)."""
    return MODELS[request.param]
