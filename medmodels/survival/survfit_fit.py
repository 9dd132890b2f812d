"""Survival curves without a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose, whole
from medmodels.formula import Frame, Grammar, Groups
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.results import Call, cluster_warnings
from medmodels.survival.aalen_johansen import AalenJohansen
from medmodels.survival.curves import Curves
from medmodels.survival.estimates import Census, Estimates
from medmodels.survival.follow_up import (
    FollowUp,
    as_surv,
    describe_events,
    read_follow_up,
    successive,
)
from medmodels.survival.intervals import Interval
from medmodels.survival.kaplan_meier import KaplanMeier
from medmodels.survival.keys import levels_of_groups
from medmodels.survival.samples import Sample
from medmodels.survival.states import States, read_states
from medmodels.survival.timeline import Timeline, read_time, slack
from medmodels.survival.units import Units, describe_robust, row_weights, why_robust

_GRAMMAR = Grammar(
    "survfit",
    frozenset(["strata", "cluster"]),
    roles=("id", "istate"),
    status="either",
    groups_only=True,
)


@checked_options
def survfit(
    formula: str,
    data: Any,
    *,
    conf_type: str = "log",
    conf_int: float = 0.95,
    conf_lower: str = "usual",
    stype: int = 1,
    ctype: int = 1,
    start_time: float | None = None,
    censored: Any = None,
    id: Any = None,
    istate: Any = None,
    robust: bool | None = None,
    subset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> Curves:
    """Estimate survival by Kaplan and Meier, or with several causes by Aalen and Johansen.

    Parameters
    ----------
    formula : str
        ``Surv(time, status) ~ 1``, or with variables whose combinations each get a curve.
        ``Surv(entry, time, status)`` allows for delayed entry.
    conf_type : {"log", "log-log", "plain", "logit", "arcsin", "none"}
        The scale on which the pointwise limits are symmetric.
    conf_int : float
        Their level.
    conf_lower : {"usual", "peto", "modified"}
        The last two lower the lower limit as rows are censored.
    stype : {1, 2}
        The product limit, or the exponential of minus the cumulative hazard.
    ctype : {1, 2}
        The cumulative hazard of Nelson and Aalen, or with Fleming and Harrington's rule for ties.
    start_time : float, optional
        Give the curves of those who are still followed at this time.
    censored : str or number, optional
        The code for no event, in a status whose other codes are competing causes or states. A
        label such as "censored" is found by itself.
    id, istate : str, optional
        Each row's subject, and the state that it is in. By default that is the subject's last
        event.
    robust, weights
        As in `coxph`. The robust variance is the infinitesimal jackknife, which several states
        always have.
    data, subset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    Curves

    Examples
    --------
    >>> import medmodels as mm
    >>> curves = mm.survfit("Surv(time, status) ~ sex", mm.datasets.load("lung"))
    >>> curves.median.to_dict()
    {1: 270.0, 2: 426.0}
    >>> pbc = mm.survfit("Surv(time, status) ~ 1", mm.datasets.load("pbc"), censored=0)
    >>> pbc.at(3650)["probability"].round(3).tolist()
    [0.389, 0.084, 0.527]
    """
    call = Call.of(survfit, locals())
    interval = Interval.read(conf_type, conf_int)
    frame = call.frame(_GRAMMAR)
    groups = _curve_groups(frame)
    frame, span = replace(frame, strata=groups), as_surv(frame.response, frame.response_name)
    setup = call.facts(frame)
    ids = frame.ids
    follow_up = read_follow_up(frame, ids, needs_events=False)
    states = None
    if len(span.causes) > 1 or istate is not None:
        states = read_states(frame, ids, follow_up)
    origin = min(0.0, float(follow_up.times[0]))
    if start_time is not None:
        origin, rows = _followed_at(start_time, follow_up)
        setup["Rows"] += f"; {len(rows)} of those are followed to time {origin:g}"
        frame, states = frame.repeated(rows), states and states.take(rows)
        ids = frame.ids
        follow_up = read_follow_up(frame, None, needs_events=False)

    subjects = frame.subject or ids
    repeats = ids.factor.codes[follow_up.died] if ids else None
    units = Units.of(frame, subjects) if why_robust(frame, robust, repeats) or states else None
    setup["Events"] = describe_events(frame)
    if units and (subjects or frame.weights is not None):
        setup |= describe_robust(frame, subjects)
    if units and subjects:
        cluster_warnings(frame, subjects, 0)
    estimates = _estimate(frame, follow_up, states, units, origin)
    return Curves(
        _title=_title(estimates, stype),
        _setup=setup,
        _estimates=estimates,
        _levels=levels_of_groups(frame.strata),
        _interval=interval,
        _is_weighted=frame.weights is not None,
        _sizes=_count_subjects(frame, ids, follow_up),
    )


def _curve_groups(frame: Frame) -> Groups | None:
    if frame.groups and frame.strata:
        return frame.groups.crossed(frame.strata)
    return frame.groups or frame.strata


def _followed_at(time: Any, follow_up: FollowUp) -> tuple[float, Indices]:
    given = np.array(read_time(time, "start_time"))
    stops = follow_up.times[follow_up.stop]
    if not (rows := np.flatnonzero(stops >= given - slack(follow_up.times, given))).size:
        raise DataError(f"Nobody is followed until the start_time, {given:g}.")
    return float(given), rows


def _estimate(
    frame: Frame, follow_up: FollowUp, states: States | None, units: Units | None, origin: float
) -> Estimates:
    options, line = frame.options, Timeline.of(follow_up)
    stype, ctype = (whole(name, options[name], 1, 2) for name in ("stype", "ctype"))
    lower = choose("conf_lower", options["conf_lower"], ("usual", "peto", "modified"))
    events = follow_up.died.astype(np.float64)
    census = Census(line, row_weights(frame), events, np.arange(follow_up.n_strata))
    if follow_up.start is not None and (ids := frame.ids):
        before, after = successive(ids, follow_up)
        goes_on = np.zeros(len(events), dtype=bool)
        goes_on[before] = follow_up.start[after] == follow_up.stop[before]
        census = replace(census, goes_on=goes_on)
    if states:
        if (stype, ctype, lower) != (1, 1, "usual") or options["robust"] is False:
            raise DataError("stype, ctype, conf_lower and robust=False are for one kind of event.")
        census = replace(census, n_states=len(states.labels), sources=states.sources)
        census = replace(census, targets=states.targets)
        return AalenJohansen(Sample(census, units, origin), states.labels)
    if lower == "peto" and units:
        raise DataError("Peto's limit counts independent rows, so it has no robust version.")
    deaths = None
    if ctype == 2:
        deaths = line.ending(events if frame.counts is None else events * frame.counts)[:, 0]
    return KaplanMeier(Sample(census, units, origin), stype == 1, deaths, lower)


def _title(estimates: Estimates, stype: int) -> str:
    if estimates.states:
        return "Aalen-Johansen estimate"
    return "Kaplan-Meier estimate" if stype == 1 else "Survival from the cumulative hazard"


def _count_subjects(frame: Frame, ids: Groups | None, follow_up: FollowUp) -> Floats:
    """In each curve."""
    strata = np.zeros_like(follow_up.stop) if follow_up.strata is None else follow_up.strata
    rows: Any = slice(None)
    if ids and len(ids) < len(strata):
        rows = ~pd.Index(strata * len(ids) + ids.factor.codes).duplicated()
    return tally(strata[rows], None if frame.counts is None else frame.counts[rows])
