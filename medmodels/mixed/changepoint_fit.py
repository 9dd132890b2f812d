"""A Bayesian broken stick with a knot for each subject, and dropout that depends on them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from medmodels.errors import (
    ConvergenceWarning,
    DataError,
    FormulaError,
    as_names,
    checked_options,
    choose,
)
from medmodels.formula import Effects, Frame, Grammar, Surv, numeric, read_effects, read_response
from medmodels.mixed._knots import LINKS, MAX_EFFECTS, Knots
from medmodels.mixed.changepoint_results import SLOPES, ChangePointResults, Units
from medmodels.mixed.knots import Study
from medmodels.mixed.linear import check_identified
from medmodels.mixed.response import relative_weights
from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.basis import Basis, orthonormal_matrix
from medmodels.numerics.families import FAMILIES
from medmodels.numerics.mcmc import Plan, Sample, sample
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, alias_warnings
from medmodels.results.components import Components
from medmodels.results.sampled import Posterior, estimate_of, until_mixed

_GRAMMAR = Grammar("changepoint", frozenset(["offset"]), roles=("time", "dropout"), random=True)
_SHARED = ("level", *(link for link in LINKS if link))
_DOUBTFUL = 0.2  # the SD over the posterior of the error in the log-likelihood


@checked_options
def changepoint(
    formula: str,
    data: Any,
    *,
    time: Any = None,
    dropout: str | None = None,
    shared: Any = None,
    knot: str = "random",
    chains: int = 4,
    draws: int | None = None,
    seed: int | np.random.Generator | None = None,
    progress: bool = True,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> ChangePointResults:
    """Fit two lines that meet at each subject's own time, jointly with the time of dropout.

    Parameters
    ----------
    formula : str
        The level at the knot, as in ``"cd4 ~ arm | id"``; or with a random slope too, as in
        ``"cd4 ~ arm + (week | id)"``. The two slopes in time are added to it.
    time : str
        The column of times. Knots are exponential, from a time of zero.
    dropout : str, optional
        Such as ``"Surv(last_week, left)"``, the same in all of a subject's rows. Its hazard is
        constant but for what is `shared`.
    shared : str or list of str, optional
        What the log hazard is linear in: the subject's "level", which is its random intercept; and
        one of "log knot", "knot", or a "step" at the knot. By default the level and the log knot.
        With ``[]``, dropout is not informative.
    knot : {"random", "common"}
        A knot for each subject, or one for all.
    chains, draws, seed, progress
        As in `aids_epidemic`, but from 500 draws.
    data, subset, offset, weights, freq_weights, missing, env
        As in `lmer`.

    Returns
    -------
    ChangePointResults

    References
    ----------
    Vaida, Ghosh and Liu (2008), in Computational Methods in Biomedical Research, chapter 7.

    Examples
    --------
    >>> import medmodels as mm
    >>> doses = mm.datasets.load("theoph")
    >>> fit = mm.changepoint("conc ~ 1 | Subject", doses, time="Time", seed=1)
    >>> fit.params[["Intercept", "slope after"]].round(1)
    Intercept      8.0
    slope after   -0.3
    dtype: float64
    """
    call = Call.of(changepoint, locals())
    if time is None:
        raise DataError("changepoint needs time=, the column of each row's time.")
    plan, links = Plan.read(call.options, 500), _read_shared(call.options)
    frame = call.frame(_GRAMMAR)
    with SERIAL_BLAS:
        return _fit(call, frame, plan, links)


def _fit(call: Call, frame: Frame, plan: Plan, links: list[str]) -> ChangePointResults:
    effects = read_effects(frame)
    study, units, basis = _lay_out(frame, effects, links, call.options["knot"] == "common")
    study, centre, factor, panels = study.mode()
    names = [*frame.design.names, *SLOPES]
    whole = _with_slopes(basis)

    def describe(found: Sample) -> Posterior:
        coef = whole.transform @ units.working(study, found.pooled).T
        others = units.others(study, found.pooled, effects)
        return Posterior.of(found, dict(zip(names, coef, strict=True)) | others, {})

    posterior = until_mixed(
        sample(partial(Knots, study, study.grid(panels)), centre, factor, plan), describe
    )
    points, doubts = posterior.sample.pooled, posterior.warnings()
    if (error := study.errors(panels, points[:: len(points) // 20]).std()) > _DOUBTFUL:
        doubts.append(
            ConvergenceWarning(
                "The posterior is so wide that the integrals over the knots are out by "
                f"{error:.2g} in the log-likelihood. The data may not show a change of slope."
            )
        )
    (grouping,), roots = effects.structure.groupings, units.roots(study, points)
    back = np.linalg.inv(grouping.transform)
    theta = np.linalg.cholesky(back @ (roots @ roots.mT).mean(axis=0) @ back.T).ravel()
    padded = np.asfortranarray(np.pad(frame.x, [(0, 0), (0, len(SLOPES))]))
    return ChangePointResults(
        _call=call,
        _frame=replace(frame, design=replace(frame.design, names=names), x=padded),
        _source=frame,
        _estimate=estimate_of(whole, units.working(study, points)),
        _components=Components(effects, np.asarray(theta[study.places]), 1.0),
        _posterior=posterior,
        _study=study,
        _panels=panels,
        _units=units,
        converged=not doubts,
        iterations=len(points),
        warnings=(*alias_warnings(frame, basis), *doubts),
    )


def _read_shared(options: Mapping[str, Any]) -> list[str]:
    is_common = choose("knot", options["knot"], ("random", "common")) == "common"
    if options["shared"] is None:
        return [] if options["dropout"] is None else ["level", "log knot"][: 2 - is_common]
    links = list(
        dict.fromkeys(choose("shared", own, _SHARED) for own in as_names(options["shared"]))
    )
    if links and options["dropout"] is None:
        raise DataError("shared= needs dropout=.")
    if len(set(links) - {"level"}) > 1 - is_common:
        raise DataError("Dropout can depend on a random knot in one way, and not on a common one.")
    return links


def _lay_out(
    frame: Frame, effects: Effects, links: list[str], is_common: bool
) -> tuple[Study, Units, Basis]:
    response, times = read_response(frame, FAMILIES["gaussian"]), _read_times(frame)
    factor, grouping = effects.factors[0], effects.structure.groupings[0]
    if effects.factors[1:] or factor.names[0] != "Intercept" or grouping.size > MAX_EFFECTS:
        raise FormulaError(
            f"changepoint takes a random intercept and up to {MAX_EFFECTS - 1} slopes, by subject."
        )
    check_identified(effects, frame.x.shape[1] + len(SLOPES))
    rows = effects.rows[np.lexsort([times[effects.rows], grouping.codes])]
    x, basis = orthonormal_matrix(frame.x, rows, frame.design.intercept)
    effects.check_apart_from(x)
    y, times = (response.outcome.y - response.outcome.offset)[rows], times[rows]
    if not _spans(x, np.ones(len(x))):
        raise FormulaError("changepoint needs an intercept, for the level at the knot.")
    if _spans(x, times - times.mean()):
        raise FormulaError(
            "changepoint adds the slopes in time itself. Take time out of the formula."
        )
    z, (weights, weight) = (
        factor.columns([t.x for t in frame.random])[rows],
        relative_weights(response, rows),
    )
    units = Units(
        y.mean() * x.mean(axis=0), y.std(), times.max(), np.sqrt((z * z).mean(axis=0)), weight
    )
    bounds = group_order(grouping.codes, grouping.n_levels)[1]
    ends, died = _read_dropout(frame, rows, bounds)
    places, p = effects.structure.places, x.shape[1]
    is_diagonal = places % (grouping.size + 1) == 0
    priors = [(0.0, 10.0)] * p + [(0, np.inf), (0, 10)]
    priors += [(np.log(np.median(times[times > 0]) / units.time), 2), (np.log(0.5), 2.5)]
    priors += [(-0.5, np.inf) if own else (0, 2.5) for own in is_diagonal]
    if died.any():
        priors += [(np.log(died.sum() / ends.sum() * units.time), 5)] + [(0, 2.5)] * len(links)
    study = Study(
        x=x,
        z=np.ascontiguousarray(z / units.effects),
        y=(y - y.mean()) / units.response,
        times=times / units.time,
        weights=weights,
        bounds=bounds,
        places=places,
        ends=ends / units.time,
        died=died,
        link=next((link for link in links if link != "level"), None),
        shares_level="level" in links,
        is_common=is_common,
        centres=np.array(priors)[:, 0].copy(),
        spreads=np.array(priors)[:, 1],
    )
    return study, units, basis


def _spans(x: Floats, column: Floats) -> bool:
    return bool(((column @ x) ** 2).sum() > (1 - 1e-9) * len(x) * (column @ column))


def _read_times(frame: Frame) -> Floats:
    name = frame.option_name("time")
    times = numeric(frame.roles["time"], name, "time=")
    if len(distinct := np.unique(times)) < 4 or distinct[-2] <= 0:
        raise DataError(f"Two lines need 4 values of {name} or more, with two of them over zero.")
    if distinct[0] > np.ptp(distinct) / 2:
        raise DataError(
            f"Knots are counted from a time of zero, but {name} begins at {distinct[0]:g}. "
            "Give the time since follow-up began."
        )
    return times


def _read_dropout(frame: Frame, rows: Indices, bounds: Indices) -> tuple[Floats, Floats]:
    if (span := frame.roles.get("dropout")) is None:
        return np.ones(len(bounds) - 1), np.zeros(len(bounds) - 1)
    if not isinstance(span, Surv) or span.start is not None:
        raise FormulaError('dropout must be a time and a status, as in "Surv(last_week, left)".')
    ends, died = span.stop[rows[bounds[:-1]]], span.status[rows[bounds[:-1]]]
    sizes, times = np.diff(bounds), numeric(frame.roles["time"], "time", "time=")[rows]
    for bad, problem in (
        (
            (span.stop[rows] != ends.repeat(sizes)) | (span.status[rows] != died.repeat(sizes)),
            "differs within a subject",
        ),
        (span.stop[rows] <= 0, "is not at a positive time"),
        # The last visit may come a little after the planned end of follow-up.
        (
            times > span.stop[rows] * np.where(span.status[rows], 1 + 1e-9, 1.25),
            "comes before a visit",
        ),
    ):
        if bad.any():
            raise DataError(f"The dropout {problem}, in {frame.rows.name(np.unique(rows[bad]))}.")
    if not died.any():
        raise DataError("No subject drops out. Leave out dropout=.")
    return ends, died


def _with_slopes(basis: Basis) -> Basis:
    extra = len(SLOPES)
    return Basis(
        block_diag(basis.transform, np.eye(extra)),
        np.pad(basis.aliased, (0, extra)),
        np.pad(basis.null_space, [(0, extra), (0, 0)]),
        np.pad(basis.centres, [(0, 0), (0, extra)]),
        np.append(basis.spread, np.ones(extra)),
        basis.is_rotated,
    )
