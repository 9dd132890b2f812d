"""Multistage models of carcinogenesis, fitted to cases by age."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from medmodels.errors import (
    ConvergenceWarning,
    DataError,
    FormulaError,
    checked_options,
    choose,
    flag,
    listing,
    positive,
    whole,
)
from medmodels.formula import Frame, Grammar, NewRows, model_frame, new_rows
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import orthonormal_matrix
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.mcmc import Plan, Sample, sample
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, alias_warnings
from medmodels.results.sampled import Posterior, estimate_of, until_mixed
from medmodels.statespace._stages import MAX_STAGES, Stages
from medmodels.statespace.grid import count_steps, read_counts
from medmodels.statespace.stage_results import (
    CarcinogenesisPosterior,
    CarcinogenesisResults,
    StageResults,
)
from medmodels.statespace.stage_search import climb, information_at
from medmodels.statespace.stages import Groups, Layout, read_ages, read_designs

_GRAMMAR = Grammar(
    "carcinogenesis",
    frozenset(["offset"]),
    roles=("age_start", "age_end", "exposure", "at_risk"),
    sides=("growth",),
)
_MAX_GROWING = 3
_GROWTHS = (2.0, 6.0, 12.0)  # e-foldings in a typical age, to start from
_FLAT = 1e-4  # an information this small puts a standard error of 100 on a working parameter


@checked_options
def carcinogenesis(
    formula: str,
    data: Any,
    *,
    age: Any = None,
    exposure: Any = None,
    at_risk: Any = None,
    stages: int = 2,
    growth: str | None = "~ 1",
    growing: Any = None,
    saturation: bool = False,
    dose: Any = None,
    start_age: float | None = None,
    acts_on: Any = None,
    step: float = 0.25,
    method: str = "ml",
    chains: int = 4,
    draws: int | None = None,
    seed: int | np.random.Generator | None = None,
    progress: bool = True,
    subset: Any = None,
    offset: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> StageResults:
    """Fit a model in which a cell turns malignant by several mutations, and clones may grow.

    Parameters
    ----------
    formula : str
        The cases, and the terms of the log of the product of all the mutation rates.
    data : DataFrame, dict of arrays, or Polars or Arrow table
        A row for each age group and set of covariates.
    age : pair of str or of array_like
        Required. Each group's first age, and the age at which the next group starts.
    exposure, at_risk : str or array_like
        One is required: the person-years, or the people free of cancer at the first age.
    stages : int
        The number of mutations.
    growth : str or None
        A one-sided formula for the clones' net growth in a year. None is Armitage and Doll's model.
    growing : int or list of int, optional
        The stages that grow, each at its own rate; by default the last before cancer.
    saturation : bool
        Also estimate the last stage's birth rate times its mutation rate, which levels the hazard
        off. With two stages this is the exact two-stage model.
    dose, start_age : str or list of str, and float, optional
        Columns that are zero before an age, such as cigarettes before 20. By default every
        covariate acts from birth.
    acts_on : int or list of int, optional
        The mutations, from 1, that share the effect of `dose` equally; by default all.
    step : float
        The model's time step, in the units of `age`. Ages must be multiples of it.
    method : {"ml", "bayes"}
        Maximum likelihood, or draws from the posterior under weak priors.
    chains, draws, seed, progress
        For "bayes", as in `aids_epidemic`, but from 1,000 draws.
    subset, offset, missing, env
        As in `lm`. An offset is added to the log of `exposure`.

    Returns
    -------
    CarcinogenesisResults or CarcinogenesisPosterior

    References
    ----------
    Tan and Zhang (2007), in Hong and Shyr (eds), Quantitative Medical Data Analysis.

    Examples
    --------
    >>> import medmodels as mm
    >>> doctors = mm.datasets.load("doctors")
    >>> fit = mm.carcinogenesis(
    ...     "cases ~ log1p(dose)", doctors, age=("age_start", "age_end"), exposure="person_years"
    ... )
    >>> fit.params.round(2).to_dict()
    {'Intercept': -18.89, 'log1p(dose)': 1.21, 'growth:Intercept': 0.12}
    """
    call = Call.of(carcinogenesis, locals())
    is_sampled = choose("method", method, ("ml", "bayes")) == "bayes"
    plan = Plan.read(call.options, 1000)
    frame = _read_frame(formula, data, call.options)
    rows = replace(new_rows(frame, None), roles=frame.roles, positions=frame.rows.positions)
    layout = _lay_out(frame, rows, data)
    groups = layout.groups(frame, rows, data, read_counts(frame))
    if groups.is_binomial and (groups.y > groups.sizes).any():
        raise DataError(f"{frame.response_name} exceeds at_risk. For person-years, use exposure=.")

    whole_frame, basis = _with_all_terms(frame, layout, call), layout.basis
    warnings = alias_warnings(whole_frame, basis)
    parts: dict[str, Any] = {"_call": call, "_frame": whole_frame, "_rows": frame}
    parts |= {"_layout": layout, "_groups": groups}
    if is_sampled:
        with SERIAL_BLAS:  # a start that rounds otherwise would send the chains on other paths
            posterior = _sample(whole_frame, layout, groups, plan)
        doubts = posterior.warnings()
        return CarcinogenesisPosterior(
            **parts,
            _estimate=estimate_of(basis, posterior.sample.pooled),
            _posterior=posterior,
            converged=not doubts,
            iterations=0,
            warnings=(*warnings, *doubts),
        )
    best = climb(likelihood := groups.likelihood(), _starts(layout, groups))
    information = information_at(likelihood, best.coef)
    _check_determined(whole_frame, layout, information)
    if not best.converged:
        warnings.append(ConvergenceWarning(f"The fit stopped because {best.status.value}."))
    return CarcinogenesisResults(
        **parts,
        _estimate=Estimate(
            basis, basis.transform, best.coef, np.asarray(np.linalg.inv(information), np.float64)
        ),
        converged=best.converged,
        iterations=best.iterations,
        warnings=tuple(warnings),
    )


def _read_frame(formula: str, data: Any, options: Mapping[str, Any]) -> Frame:
    age = options["age"]
    if not (isinstance(age, tuple | list) and len(age) == 2):
        raise DataError("age= must be a pair: the columns of each group's start and of its end.")
    if (options["exposure"] is None) == (options["at_risk"] is None):
        raise DataError("Give either exposure=, the person-years, or at_risk=, the people.")
    frame = model_frame(
        _GRAMMAR, formula, data, {**options, "age_start": age[0], "age_end": age[1]}
    )
    if not frame.design.intercept or not all(s.design.intercept for s in frame.sides.values()):
        raise FormulaError("The formula and growth= need their intercepts, the baseline rates.")
    if ages := [name for name in age if isinstance(name, str) and name in _columns(frame)]:
        raise FormulaError(
            f"A term in {ages[0]} would act from birth. For a rate that changes at an age, add a "
            "column of ones, and name it in the formula and in dose=, with that start_age. For a "
            "year of birth, give a column of its own."
        )
    if frame.offset is not None and "at_risk" in frame.roles:
        raise DataError("An offset goes with exposure=, not at_risk=.")
    return frame


def _lay_out(frame: Frame, rows: NewRows, data: Any) -> Layout:
    options = frame.options
    k, step = whole("stages", options["stages"], 1, MAX_STAGES), positive("step", options["step"])
    first, last = read_ages(frame, rows, step)
    starts, ends = (np.unique(steps * step).round(8) for steps in (first, last))
    if len(starts) > 2 and np.array_equal(starts[1:], ends[:-1] + 1):
        raise DataError(
            f"One age group ends at {ends[0]:g} and the next starts at {starts[1]:g}. An end is "
            f"the age at which the group is left: write it as '{frame.option_name('age_end')} + 1'."
        )

    growth, is_saturated = frame.sides.get("growth"), flag("saturation", options["saturation"])
    if k == 1 and growth:
        raise DataError("With one stage there are no clones to grow. Give growth=None.")
    if not growth and (is_saturated or options["growing"] is not None):
        raise DataError("saturation= and growing= are for clones that grow. Give growth=.")
    growing = _read_stages("growing", options["growing"], k - 1) or [k - 1] * bool(growth)
    if len(growing) > (1 if options["method"] == "bayes" else _MAX_GROWING):
        raise DataError(
            f"The data cannot tell which stage has which growth rate. growing= may list "
            f"{_MAX_GROWING} stages for method='ml', and one for 'bayes'."
        )
    if is_saturated and k - 1 not in growing:
        raise DataError(f"saturation= is that of stage {k - 1}, so growing= must include it.")

    dose, onset = _read_dose(frame, step)
    acts_on = _read_stages("acts_on", options["acts_on"], k) or list(range(1, k + 1))
    # A dose that everyone has still differs from the none of their youth.
    stacks = (np.vstack(pair) for pair in zip(*read_designs(frame, rows, data, dose), strict=True))
    bases = [
        orthonormal_matrix(np.asfortranarray(x), np.arange(len(x)), intercept=True)[1]
        for x in stacks
    ]
    return Layout(
        k,
        tuple(growing),
        np.isin(np.arange(1, k + 1), acts_on) / len(acts_on),
        is_saturated,
        step,
        onset,
        dose,
        bases[0],
        bases[1] if growth else None,
        float(last.mean() * step),
    )


def _columns(frame: Frame) -> dict[str, None]:
    """Those in the terms of either formula."""
    designs = [frame.design, *(side.design for side in frame.sides.values())]
    return {name: None for design in designs for node in design.variables for name in node.names}


def _read_stages(name: str, given: Any, most: int) -> list[int]:
    listed = [] if given is None else np.ravel(given).tolist()
    return sorted({whole(name, stage, 1, most) for stage in listed})


def _read_dose(frame: Frame, step: float) -> tuple[tuple[str, ...], int]:
    """The columns that are zero at first, and for how many steps."""
    dose, age = frame.options["dose"], frame.options["start_age"]
    if dose is None and age is None and frame.options["acts_on"] is None:
        return (), 0
    if dose is None or age is None:
        raise DataError(
            "dose= and start_age= go together, and acts_on= needs them: what acts from birth has "
            "the same effect whichever mutation it speeds."
        )
    names = tuple(choose("dose", name, _columns(frame)) for name in np.ravel(dose).tolist())
    ages = np.array([0.0 if age == 0 else positive("start_age", age)])
    return names, int(count_steps(ages, np.zeros(1), step, "start_age")[0])


def _with_all_terms(frame: Frame, layout: Layout, call: Call) -> Frame:
    """The frame with every parameter's name, and a block of rows for each stage's predictor."""
    names, blocks = list(frame.design.names), [frame.x]
    for stage in range(1, layout.stages):
        blocks.append(frame.x[:, :0])
        if stage in layout.growing:
            side, label = frame.sides["growth"], f"growth{stage if layout.growing[1:] else ''}"
            names += [f"{label}:{name}" for name in side.design.names]
            blocks[-1] = side.x
    names += ["log saturation"] * layout.is_saturated
    return replace(
        frame,
        design=replace(frame.design, names=names),
        x=block_diag(*blocks, np.ones((1, int(layout.is_saturated)))),
        offset=None,
        options={name: frame.options[name] for name in call.options},
    )


def _starts(layout: Layout, groups: Groups) -> Floats:
    """Points with various growth rates, each of which gives the observed total."""
    firsts, n = layout.firsts, len(layout.growing)
    choices = np.array(list(product(_GROWTHS if n < 2 else (-4, 0.5, 6), repeat=n)))
    limit = 0.5 * layout.typical_age / layout.step
    points = np.zeros((len(choices), firsts[-1]))
    points[:, firsts[1 : n + 1]] = choices.clip(-limit, limit)
    if layout.is_saturated:  # the plateau begins at the typical age
        points[:, -1] = 2 * np.log(np.abs(choices[:, -1]) / layout.typical_age) - choices[:, -1]
    logs, is_early = groups.log_totals(points), groups.ages[groups.ends] < layout.stages
    if not (is_valid := np.isfinite(logs)).any() or (is_early & (groups.y > 0)).any():
        raise DataError(
            f"{layout.stages} mutations need more steps than these ages have. Lower step."
        )
    points[is_valid, 0] = np.log(groups.y.sum()) - logs[is_valid]
    return points[is_valid]


def _priors(layout: Layout, start: Floats) -> tuple[Floats, Floats]:
    """The means and precisions of weak normal priors."""
    means, sds = np.zeros(len(start)), np.full(len(start), 10.0)
    means[0], sds[0], sds[1 : layout.firsts[1]] = start[0], 30, 2.5
    if layout.is_saturated:
        means[-1], sds[-1] = -5 - 2 * np.log(layout.typical_age), 5
    return means, sds**-2


def _check_determined(frame: Frame, layout: Layout, information: Floats) -> None:
    values, vectors = np.linalg.eigh(np.nan_to_num(information))
    if values[0] > _FLAT:
        return
    basis = layout.basis
    moves = np.abs(basis.transform @ vectors[:, values <= _FLAT]).max(axis=1) * basis.spread
    moves[len(layout.mutation.aliased) : len(moves) - layout.is_saturated] *= layout.typical_age
    names = [frame.design.names[j] for j in np.flatnonzero(moves > 0.2 * moves.max())]
    cause = (
        "The hazard does not level off; give saturation=False"
        if names == ["log saturation"]
        else "A level may have no cases, or the model may have more stages or rates than the ages "
        "can show; simplify it"
    )
    raise DataError(f"The data do not determine {listing(names)}. {cause}, or use method='bayes'.")


def _sample(frame: Frame, layout: Layout, groups: Groups, plan: Plan) -> Posterior:
    starts = _starts(layout, groups)
    priors = _priors(layout, starts[0])
    mode = climb(Stages(groups, *priors), starts).coef
    mode[0] = groups.log_totals(mode[None])[0]
    make = partial(Stages, groups, *priors, is_by_total=True)
    values, vectors = np.linalg.eigh(information_at(make(), mode))
    factor = vectors / np.sqrt(values.clip(priors[1].min()))

    def describe(found: Sample) -> Posterior:
        points = found.pooled.copy()
        points[:, 0] += points[:, 0] - groups.log_totals(points)
        coef = dict(zip(frame.design.names, layout.basis.transform @ points.T, strict=True))
        return Posterior.of(found._replace(points=points.reshape(found.points.shape)), coef, {})

    target = 0.95 if layout.is_saturated else 0.8
    return until_mixed(sample(make, mode, factor, plan, target), describe)
