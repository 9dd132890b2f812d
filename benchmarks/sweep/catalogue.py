"""What to call. A result's methods are found by inspection; here are the arguments they need."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import expon, weibull_min

import medmodels as mm
from benchmarks import untidy
from benchmarks.untidy import TERMS, WITHIN

SURV, CAUSES = "Surv(time, status)", "Surv(time, end)"
SPELLS = "Surv(start, stop, ill)"
QUIET = {"seed": 1, "progress": False}
SHORT = {"draws": 200, **QUIET}
DAYS, AGES = [180, 365, 730], np.arange(1.0, 90)


class Case(NamedTuple):
    """A call, and its smallest size. It is given what `before` makes of the data, untimed."""

    call: Callable
    rows: int = 2_000
    before: Callable = lambda data: data
    data: Callable = untidy.clinic
    takes_polars: bool = True


def fit(name, formula, **options):
    return lambda data: getattr(mm, name)(formula, data, **options)


linear = fit("lm", f"y ~ {TERMS}")
logistic = fit("glm", f"ill ~ {TERMS}", family="binomial")
marginal = fit("gee", f"ill ~ {TERMS} | id", family="binomial", corstr="ar1", time="month")
mixed = fit("lmer", f"y ~ {TERMS} + month + (month | id)")
repeated = fit("mmrm", f"y ~ {TERMS} + arm * visit + us(visit | id)")
cox = fit("coxph", f"{SURV} ~ {TERMS}")


def with_smaller(fitter):
    return lambda data: ((full := fitter(data)).update(". ~ . - centre"), full)


def imputed(data):
    draws = np.random.default_rng(1).normal(size=(5, len(data)))
    return [
        logistic(data.assign(marker=data["marker"].where(data["marker"].notna(), x))) for x in draws
    ]


def epidemic(data):
    law = weibull_min(2.5, scale=len(data))
    return mm.aids_epidemic("cases ~ 1", data, time="t", incubation=law, **SHORT)


def stages(**options):
    ages = {"age": ("age", "next"), "exposure": "people"}
    return fit("carcinogenesis", "cases ~ log1p(dose)", **ages, **options)


def study(data):
    def generate(rng):
        return data.assign(y=rng.permutation(data["y"].to_numpy()))

    return mm.simulation(generate, linear, 20, **QUIET)


def merged(data):
    patients, labs = data[data["month"] == 4], {"lab": (data, "start", "marker")}
    return mm.tmerge(patients, id="id", tstop="stop", event={"died": ("stop", "status")}, tdc=labs)


def histories(data):
    states = {"ill": "Surv(day + 1, ill)", "dead": "Surv(day + 1 + time, status)"}
    return mm.episodes(data, states, {"well": ["ill", "dead"], "ill": ["dead"]}, id="record")


def plan(data):
    designs = {"tails": {"n_srs": 200, "n_supplement": [50, 0, 50], "cutpoints": [-1, 3]}}
    return mm.ods_plan(f"y ~ {WITHIN}", data, term="marker", designs=designs)


def pathway(_=None):
    return mm.Pathway([lambda age: 0.05 + 2 * (age >= 20), 1e-6], birth=[0.5], death=[0.4])


def chain(data):
    return mm.EpidemicChain([0.001] * len(data), weibull_min(2.5, scale=135), susceptible=25_000)


def mixture(_):
    return mm.PathwayMixture({"carriers": (0.1, pathway()), "others": (0.9, pathway())})


few_clusters = fit("gee", f"y ~ {TERMS} | id", corstr="exchangeable", cov_type="kauermann-carroll")
large_clusters = fit("gee", f"y ~ {WITHIN} | centre", corstr="exchangeable")
growth = fit("nlme", "growth ~ SSlogis(month, a, b, c)", fixed="a ~ centre", random="a ~ 1 | id")
cohort = fit("cch", f"{SURV} ~ {TERMS}", subcoh="srs", id="record", cohort_size=10**6)
sampled = fit("ods", f"y ~ assay + {TERMS}", srs="srs", cutpoints=3)
supplements = partial(
    mm.ods_sample, outcome="y", n_srs=99, n_supplement=[0, 20], cutpoints=3, seed=1
)
CASES = {
    "model_matrix": Case(fit("model_matrix", f"~ {TERMS}")),
    "lm": Case(linear),
    "glm": Case(logistic),
    "glm/clusters": Case(fit("glm", f"count ~ {TERMS} | id", family="poisson")),
    "negative_binomial": Case(fit("glm", f"count ~ {TERMS}", family=mm.negative_binomial(2))),
    "quasi": Case(fit("glm", f"count ~ {TERMS}", family=mm.quasi("mu", "log"))),
    "gee": Case(marginal),
    "gee/corrected": Case(few_clusters),
    "gee/large clusters": Case(large_clusters),
    "mvprobit": Case(fit("mvprobit", "ill ~ arm + marker | id", time="month", points=256), 150),
    "partial_linear": Case(fit("partial_linear", f"y ~ {TERMS} | id", time="day")),
    "lmer": Case(mixed),
    "lmer/nested": Case(fit("lmer", f"y ~ {WITHIN} + (1 | centre/id)")),
    "glmer": Case(fit("glmer", f"ill ~ {TERMS} | id", family="binomial"), 600),
    "mmrm": Case(repeated),
    "lmec": Case(fit("lmec", f"Censored(y, below=-1) ~ {TERMS} + month | id"), 600),
    "nlme": Case(growth, 600),
    "changepoint": Case(fit("changepoint", "growth ~ marker | id", time="day", **SHORT), 100),
    "coxph": Case(cox),
    "coxph/start-stop": Case(fit("coxph", f"{SPELLS} ~ {WITHIN} + strata(centre) | id")),
    "coxph/pspline": Case(fit("coxph", f"{SURV} ~ arm + centre + pspline(age) + marker")),
    "clogit": Case(fit("clogit", "ill ~ ns(marker, 3) + visit + strata(id)")),
    "cch": Case(cohort, before=lambda d: d.query("srs == 1 or status == 1")),
    "coxme": Case(fit("coxme", f"{SURV} ~ {WITHIN} + (1 | centre/id)"), 600),
    "survreg": Case(fit("survreg", f"{SURV} ~ {TERMS}")),
    "rates": Case(fit("rates", f"{SPELLS} ~ {TERMS}", id="id")),
    "finegray": Case(fit("finegray", f"{CAUSES} ~ {TERMS}", etype="death")),
    "multistate": Case(fit("multistate", f"{CAUSES} ~ {TERMS}", id="record")),
    "survfit": Case(fit("survfit", f"{SURV} ~ centre")),
    "survfit/causes": Case(fit("survfit", f"{CAUSES} ~ centre", id="record")),
    "survdiff": Case(fit("survdiff", f"{SURV} ~ centre + strata(arm)")),
    "survdiff/causes": Case(fit("survdiff", f"{CAUSES} ~ centre")),
    "hazard": Case(fit("hazard", f"{SURV} ~ arm")),
    "local_cox": Case(fit("local_cox", f"{SURV} ~ marker")),
    "extended_hazard": Case(fit("extended_hazard", f"{SURV} ~ arm + age + marker"), 200),
    "hare": Case(fit("hare", f"{SURV} ~ arm + age + marker"), 200),
    "saturating_curve": Case(fit("saturating_curve", "hazard ~ time"), data=untidy.levelling),
    "surv_split": Case(lambda d: mm.surv_split(f"{SURV} ~ .", d, DAYS, start="from")),
    "tmerge": Case(merged, takes_polars=False),
    "episodes": Case(histories, before=lambda d: d[["record", "day", "ill", "time", "status"]]),
    "ods": Case(sampled, before=lambda d: d[d["assay"].notna()]),
    "twophase": Case(fit("twophase", "y ~ assay + arm + marker", phase2="assay", cutpoints=3), 600),
    "ods_sample": Case(supplements, before=lambda d: d.drop(columns="srs")),
    "ods_plan": Case(plan),
    "local_trend": Case(
        fit("local_trend", "deaths ~ 1 | site", time="year"), 60, data=untidy.registry
    ),
    "carcinogenesis": Case(stages(), 90, data=untidy.registry),
    "carcinogenesis/bayes": Case(stages(method="bayes", **QUIET), 90, data=untidy.registry),
    "aids_epidemic": Case(epidemic, 6, data=untidy.epidemic),
    "EpidemicChain": Case(chain, 12, data=untidy.epidemic),
    "Pathway": Case(pathway),
    "PathwayMixture": Case(mixture),
    "correlated_binary": Case(lambda d: mm.correlated_binary([0.2, 0.3, 0.4], 0.5, len(d), seed=1)),
    "correlated_poisson": Case(lambda d: mm.correlated_poisson([2, 3, 4], 0.5, len(d), seed=1)),
    "correlation_range": Case(lambda d: mm.correlation_range(1, d["age"] / 10, "poisson")),
    "anova": Case(mm.anova, before=logistic),
    "anova/mixed": Case(mm.anova, before=mixed),
    "anova/cox": Case(mm.anova, before=cox),
    "anova/nested": Case(lambda fits: mm.anova(*fits), before=with_smaller(mixed)),
    "drop1": Case(mm.drop1, before=logistic),
    "compare": Case(lambda fits: mm.compare(*fits), before=with_smaller(logistic)),
    "qic": Case(lambda fits: mm.qic(*fits), before=with_smaller(marginal)),
    "emmeans": Case(lambda fit: mm.emmeans(fit, "centre"), before=logistic),
    "emmeans/pairs": Case(lambda fit: mm.emmeans(fit, "~ arm | visit").pairs(), before=repeated),
    "pool": Case(mm.pool, before=imputed),
    "bootstrap": Case(lambda fit: mm.bootstrap(fit, 50, **QUIET), 600, before=large_clusters),
    "simulation": Case(study, takes_polars=False),
    "step": Case(mm.step, before=logistic),
    "best_subset": Case(mm.best_subset, before=logistic),
    "penalized": Case(mm.penalized, before=logistic),
    "penalized/mixed": Case(mm.penalized, before=mixed),
    "lars": Case(mm.lars, before=fit("lm", "y ~ age + marker + month + day + time + count")),
    "cholesky_covariance": Case(
        mm.cholesky_covariance, before=fit("gee", "y ~ arm | id", time="month")
    ),
}


def first_term(result):
    return np.eye(1, len(result.params), len(result.params) - 1)


ARGUMENTS = {
    "t_test": lambda result, _: [first_term(result)],
    "wald_test": lambda result, _: [first_term(result)],
    "at": lambda *_: [DAYS],
    "ratio_over_time": lambda _, data: [data.dropna()[:2], DAYS],
    "variogram": lambda *_: ["month"],
    "plot_variogram": lambda *_: ["month"],
    "plot_subjects": lambda *_: ["month"],
    "adjust": lambda *_: ["holm"],
    "sensitivity": lambda _, data: [{"exponential": expon(scale=len(data))}],
    "pathway": lambda _, data: [data[:1], 1e-7],
    **dict.fromkeys(["cells", "survival", "shares"], lambda *_: [AGES]),
    **dict.fromkeys(
        ["survfit", "mean", "transition_probabilities", "plot_curves", "hazard", "plot_hazard"],
        lambda result, data: [data.dropna()[:2] if hasattr(result, "params") else AGES],
    ),
    "simulate": lambda result, _: [AGES] if hasattr(result, "survival") else [],
}
"""By a method's name, from the result and the data. Other methods are called with none."""

VARIANTS = {
    "predict": [
        {"newdata": ...},
        {"newdata": ..., "interval": "confidence"},
        {"newdata": ..., "type": "survival", "times": DAYS},
        {"newdata": ..., "type": "expected"},
        {"newdata": ..., "type": "terms"},
    ],
    "residuals": [{"type": kind} for kind in ("deviance", "normalized", "schoenfeld", "dfbeta")],
    "conf_int": [{"method": "profile"}, {"method": "bca"}],
    "variance_components": [{"profile": True}],
}
"""Options that take another path, tried wherever they are accepted. `...` stands for the data."""

SQUARE = {".working_correlation", ".moments()", ".proportionality()"}
"""Their jobs grow with a product: of a cluster's rows with themselves, of an epidemic's steps with
themselves, and of the event times with a term's distinct values."""
