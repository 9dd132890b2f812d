"""Cox models for the transitions between several states."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from medmodels.errors import DataError, checked_options, choose
from medmodels.formula import Factor, Frame, Grammar, Groups, Surv
from medmodels.numerics.arrays import Indices
from medmodels.numerics.threads import own_threads
from medmodels.results import Call
from medmodels.survival.cohort import build_cohort
from medmodels.survival.cox_results import CoxResults
from medmodels.survival.follow_up import FollowUp, as_surv, read_follow_up
from medmodels.survival.multistate_results import MultistateResults
from medmodels.survival.partial import fit_partial
from medmodels.survival.states import States, read_states
from medmodels.survival.transitions import Transitions
from medmodels.survival.units import why_robust

_GRAMMAR = Grammar(
    "multistate",
    frozenset(["offset", "strata", "cluster"]),
    roles=("id", "istate"),
    baseline=True,
    status="causes",
)


@checked_options
def multistate(
    formula: str,
    data: Any,
    *,
    id: Any = None,
    istate: Any = None,
    censored: Any = None,
    only: Mapping[str, Any] | None = None,
    common: Mapping[str, Any] | None = None,
    shared: Any = None,
    proportional: bool = True,
    ties: str = "efron",
    robust: bool | None = None,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> MultistateResults:
    """Fit a Cox model to each transition of a Markov process.

    Parameters
    ----------
    formula : str
        ``Surv(start, stop, state) ~ terms``, for a row for each stay, as `episodes` makes them. The
        state is the one that the row ends in. For competing risks, ``Surv(time, cause)`` will do.
    id, istate, censored
        As in `survfit`.
    only : dict, optional
        For a term, the transitions that it acts on, each written as in ``"well -> ill"``. By
        default every term acts on every transition that occurs, with its own coefficients.
    common : dict, optional
        For a term, transitions on which it has the same coefficients.
    shared : list of str, or a list of such lists, optional
        Transitions that have one baseline hazard.
    proportional : bool
        Give each of those after the first a constant factor. Without that they have the same hazard
        where all the columns are zero.
    ties : {"efron", "breslow"}
        The rule for events at one time.
    robust, weights
        As in `coxph`. The variance is robust by default if a subject makes one transition twice.
    data, subset, offset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    MultistateResults

    References
    ----------
    Gardiner, Liu and Luo (2008), in Khattree and Naik (eds), Computational Methods in Biomedical
    Research.

    Examples
    --------
    >>> import medmodels as mm
    >>> pbc = mm.datasets.load("pbc")
    >>> pbc["end"] = pbc["status"].map({0: "censored", 1: "transplant", 2: "death"})
    >>> mm.multistate("Surv(time, end) ~ age", pbc).params.round(3)
    event-free -> death:age         0.039
    event-free -> transplant:age   -0.091
    dtype: float64
    """
    call = Call.of(multistate, locals())
    choose("ties", ties, ("efron", "breslow"))
    frame = call.frame(_GRAMMAR)
    ids = frame.ids
    follow_up = read_follow_up(frame, ids)
    states = read_states(frame, ids, follow_up)
    if (looping := follow_up.died & (states.sources == states.targets)).any():
        raise DataError(
            f"The event leads to the state that the subject is in, in {frame.rows.name(looping)}. "
            "Code such rows as censored, or number the repeated states."
        )
    moves = Transitions.read(frame, states)
    rows, kinds = moves.at_risk(states.sources)
    stacked, spans = _stack(frame, follow_up, states, moves, rows, kinds)
    ids = stacked.ids
    repeats = (ids.factor.codes * len(moves.names) + kinds)[spans.died] if ids else None
    is_robust = why_robust(frame, robust, repeats) is not None
    subjects = stacked.subject or ids
    if is_robust and not subjects:
        subjects = Groups("rows", Factor(rows, range(frame.rows.n_used)))
    with own_threads(*stacked.x.shape):
        fields = fit_partial(stacked, *build_cohort(stacked, spans, ties), subjects, is_robust)
    warnings = fields.pop("warnings")
    cox = CoxResults(_call=call, _follow_up=spans, warnings=(), **fields)
    return MultistateResults(
        _call=call,
        _frame=replace(stacked, rows=frame.rows, counts=frame.counts),
        _estimate=cox._estimate,
        _cox=cox,
        _rows=frame,
        _moves=moves,
        _origins=(rows, kinds),
        converged=cox.converged,
        iterations=cox.iterations,
        warnings=warnings,
    )


def _stack(
    frame: Frame,
    follow_up: FollowUp,
    states: States,
    moves: Transitions,
    rows: Indices,
    kinds: Indices,
) -> tuple[Frame, FollowUp]:
    """A row for each transition that each row is at risk of, with a stratum for each baseline."""
    stacked = replace(frame, x=frame.x[:, :0]).repeated(rows)
    span, died = as_surv(stacked.response, ""), states.targets[rows] == moves.targets[kinds]
    own = 0 if follow_up.strata is None else follow_up.strata[rows]
    strata, n_strata = moves.strata(kinds, own), moves.n_baselines * follow_up.n_strata
    start = None if follow_up.start is None else follow_up.start[rows]
    stacked = replace(
        stacked,
        design=moves.design,
        x=moves.columns(frame.x, rows, kinds),
        response=Surv(span.start, span.stop, 1.0 * died, span.event),
    )
    return stacked, FollowUp(follow_up.times, start, follow_up.stop[rows], died, strata, n_strata)
