"""Cox models with random effects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, FormulaError, checked_options, choose, whole
from medmodels.formula import Effects, Frame, Grammar, read_effects
from medmodels.numerics.basis import orthonormal_matrix
from medmodels.numerics.effects import Grouping, lies_within
from medmodels.numerics.estimate import Estimate, covariance_root
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, alias_warnings, convergence_warnings
from medmodels.results.components import Components
from medmodels.survival.cohort import build_cohort, lay_out_cohort
from medmodels.survival.coxme_results import CoxMEResults, GammaFrailtyResults
from medmodels.survival.follow_up import read_follow_up
from medmodels.survival.frailty_model import FrailtyModel
from medmodels.survival.partial import CONSTANT, settle
from medmodels.survival.twins import TwinResults, read_twins

_GRAMMAR = Grammar(
    "coxme", frozenset(["offset", "strata"]), roles=("id", "zygosity"), baseline=True, random=True
)


@checked_options
def coxme(
    formula: str,
    data: Any,
    *,
    method: str | None = None,
    distribution: str = "normal",
    ties: str = "efron",
    nagq: int | None = None,
    zygosity: Any = None,
    id: Any = None,
    subset: Any = None,
    offset: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> CoxMEResults:
    """Fit a Cox model with random effects, or a shared frailty.

    Parameters
    ----------
    formula : str
        As in `coxph`, with random effects as in `lmer`. A trailing ``| g`` is ``(1 | g)``.
    method : {"laplace", "ml"}, optional
        The penalised partial likelihood of R's coxme, which is the default; or nonparametric
        maximum likelihood, which is less biased for small groups, and is that of gamma frailties
        and twins.
    distribution : {"normal", "gamma"}
        That of the effects on the log hazard; or of one shared factor on the hazard, with a mean of
        1.
    ties : {"efron", "breslow"}
    nagq : int, optional
        For "ml", the points of quadrature in each dimension. By default 21, 11 or 9 for up to three
        effects that are tied together, and quasi-Monte Carlo for more.
    zygosity : str, optional
        For twins, whose formula ends in ``| pair``: a column that is "MZ" or "DZ", or true for
        identical twins. The variance then has genetic, common and unique parts.
    id : str, optional
        The subject of each row, for a check of overlaps, and to tell twins apart in start-stop
        data.
    data, subset, offset, freq_weights, missing, env
        As in `lm`. Frequency weights repeat the groups of the outermost factor.

    Returns
    -------
    CoxMEResults

    References
    ----------
    Xu and Donohue (2008), in Computational Methods in Biomedical Research, chapter 10.

    Examples
    --------
    >>> import medmodels as mm
    >>> kidney = mm.datasets.load("kidney")
    >>> fit = mm.coxme("Surv(time, status) ~ age + sex | id", kidney, distribution="gamma")
    >>> fit.params.round(3)
    age    0.005
    sex   -1.583
    dtype: float64
    """
    call = Call.of(coxme, locals())
    is_gamma = choose("distribution", distribution, ("normal", "gamma")) == "gamma"
    needs_ml = is_gamma or zygosity is not None
    method = ("ml" if needs_ml else "laplace") if method is None else method
    if choose("method", method, ("laplace", "ml")) == "laplace" and needs_ml:
        raise DataError("Gamma frailties and twins are fitted by method='ml'.")
    if is_gamma and zygosity is not None:
        raise DataError("The twin model has normal effects.")
    if nagq is not None and (is_gamma or method == "laplace"):
        raise DataError("nagq= is for normal effects under method='ml'.")
    nagq = None if nagq is None else whole("nagq", nagq, 1, 100)
    frame = call.frame(_GRAMMAR)
    if needs_ml and [term.design.names for term in frame.random] != [["Intercept"]]:
        raise FormulaError(
            "Gamma frailties and twins take one random intercept, as in ~ x | group."
        )
    with SERIAL_BLAS:
        return _fit(call, frame, choose("ties", ties, ("efron", "breslow")), method, nagq)


def _fit(call: Call, frame: Frame, ties: str, method: str, nagq: int | None) -> CoxMEResults:
    ids = frame.ids
    follow_up, effects = read_follow_up(frame, ids), read_effects(frame)
    cohort, basis = build_cohort(frame, follow_up, ties)
    _check_identified(frame, effects, basis.rank)
    warnings = alias_warnings(frame, basis, CONSTANT)
    plain, divergence, bread = settle(frame, cohort, basis, cohort.fit(), warnings)
    free = covariance_root(bread) * cohort.deaths.sum() ** 0.5
    kind = "twins" if "zygosity" in frame.roles else call.options["distribution"]
    twins = read_twins(frame, ids) if kind == "twins" else None
    cohort = replace(cohort, z=cohort.z @ free, offset=cohort.fixed_part(plain.solution.coef))
    model = FrailtyModel(
        frame, cohort, plain.value, kind if method == "ml" else method, nagq, twins
    )
    fit, offsets, rule = model.fit(effects)
    if not np.isfinite(fit.llf):
        raise DataError(
            "No finite variance was found, as when the events of each group all come together. "
            "Use coxph with a cluster-robust variance."
        )
    coef, cov = plain.solution.coef + free @ fit.coef, free @ fit.cov @ free.T
    cohort, _ = lay_out_cohort(frame, cohort.sets, ties)  # cheaper than holding it through the fit
    results = {"normal": CoxMEResults, "gamma": GammaFrailtyResults, "twins": TwinResults}[kind]
    if twins:
        effects = replace(
            effects, factors=[replace(effects.factors[0], names=["twin 1", "twin 2"])]
        )
    return results(
        _call=call,
        _frame=frame,
        _estimate=Estimate(basis, basis.transform, coef, cov, divergence),
        _follow_up=follow_up,
        _cohort=replace(cohort, offset=cohort.offset + offsets[cohort.sets.rows]),
        _bread=cov,
        _components=Components(effects, fit.theta, 1.0),
        _model=model,
        _turn=basis.transform @ free,
        _fit=fit._replace(offsets=offsets),
        _rule=rule,
        converged=fit.solution.converged and plain.solution.converged,
        iterations=fit.solution.iterations,
        warnings=(*warnings, *convergence_warnings(fit.solution)),
        method=method,
    )


def _tells_variances(grouping: Grouping) -> bool:
    """With columns that are constant in each group, only each group's own variance is seen."""
    own = np.zeros((grouping.n_levels, grouping.size))
    own[grouping.codes] = grouping.z
    if not np.allclose(own[grouping.codes], grouping.z):
        return True
    products = [own[:, j] * own[:, k] for b in grouping.blocks for j in b for k in b if j <= k]
    return bool(np.linalg.matrix_rank(products, rtol=1e-8) == len(products))


def _check_identified(frame: Frame, effects: Effects, rank: int) -> None:
    for factor, grouping in zip(effects.factors, effects.structure.groupings, strict=True):
        name, strata = factor.groups.name, frame.strata
        codes, has_level = factor.groups.factor.codes, "Intercept" in factor.names
        if has_level and strata and lies_within(strata.factor.codes, len(strata), codes):
            raise FormulaError(
                f"The strata already give each {name} its own baseline, so it cannot also have a "
                f"random intercept. For a slope alone, write (0 + x | {name})."
            )
        if grouping.size > 1 and not _tells_variances(grouping):
            raise FormulaError(
                f"A random slope does not vary within any {name}, and has too few values to tell "
                "its variance from the intercept's. Give it as a fixed effect alone."
            )
        if grouping.n_levels == len(effects.rows) and not rank:
            raise DataError(
                f"Each {name} has one row, so without covariates its variance is unknown."
            )
    if min(g.n_levels for g in effects.structure.groupings) <= rank + 1:
        x = np.asfortranarray(np.column_stack([np.ones(len(frame.x)), frame.x]))
        effects.check_apart_from(orthonormal_matrix(x, effects.rows, True)[0])
