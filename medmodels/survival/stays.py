"""From a row for each patient to a row for each stay in a state."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose, listing
from medmodels.formula import as_pandas, evaluate, name_rows
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.ranking import rank_times
from medmodels.survival.follow_up import as_surv
from medmodels.survival.splitting import with_columns

_CENSORED = "censored"


@checked_options
def episodes(
    data: Any,
    states: Mapping[str, str],
    transitions: Mapping[str, Any],
    *,
    id: str = "id",
    env: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Lay out each patient's path through some states, for `multistate` and `survfit`.

    A patient moves to the earliest of the next states that was reached. One who reached none is
    censored where the follow-up for the final states ends. All that follows a final state is
    ignored.

    Parameters
    ----------
    data
        A row for each patient.
    states : dict
        For each state but the first, ``Surv(time, status)``: when it was reached, and whether.
    transitions : dict
        For each state that can be left, the states that can follow it. None can be entered twice.
        Everyone starts at time zero in the one that has no entry in `states`.
    id : str
        The column that names the patient. If there is none, it numbers them from 1.
    env
        As in `lm`.

    Returns
    -------
    DataFrame
        The columns of `data`, then ``start`` and ``stop``; ``istate``, the state of the stay; and
        ``state``, the one that it ends in, or "censored".

    Examples
    --------
    >>> import medmodels as mm
    >>> mm.episodes(
    ...     {"onset": [20, None], "ill": [1, 0], "end": [50, 70], "died": [1, 0]},
    ...     {"ill": "Surv(onset, ill)", "dead": "Surv(end, died)"},
    ...     {"well": ["ill", "dead"], "ill": ["dead"]},
    ... ).iloc[:, 4:]
       id  start  stop istate     state
    0   1    0.0  20.0   well       ill
    1   1   20.0  50.0    ill      dead
    2   2    0.0  70.0   well  censored
    """
    table, (order, nexts) = as_pandas(data), _read_graph(states, transitions)

    def refuse(rows: Any, problem: str) -> None:
        if np.size(chosen := table.index[rows]):
            raise DataError(problem.format(name_rows(chosen, np.arange(len(chosen)))))

    if id in table:
        refuse(
            table[id].duplicated().to_numpy(), f"{id} repeats in {{}}. Give a row for each patient."
        )
    times, reached = _read_states(order, states, data, env)
    refuse(np.isnan(reached).any(axis=0), "A state's status, or its time, is missing in {}.")
    finals = [j for j in range(len(order)) if not nexts[j]]
    ends, arrivals = np.fmin.reduce(times[finals]), np.where(reached == 1, times, np.inf)
    current, since, stays = np.zeros(len(table), dtype=np.intp), np.zeros(len(table)), []
    is_placed: Mask = reached == 0
    for state in np.flatnonzero([*map(len, nexts)]).tolist():
        rows = np.flatnonzero(current == state)
        options = arrivals[nexts[state]][:, rows]
        stop, moves = options.min(axis=0), np.isfinite(options).any(axis=0)
        mend = "Say which came first, by moving a time a little, as in Surv(pmax(time, 1), status)."
        is_tied = moves & (((options == stop).sum(axis=0) > 1) | (stop == since[rows]))
        refuse(rows[is_tied], f"Two states begin at one time in {{}}. {mend}")
        stop = np.where(moves, stop, ends[rows])
        refuse(
            rows[~(stop >= since[rows])],
            f"A time after {order[state]!r} is missing, or is before that state began, in {{}}.",
        )
        targets = np.where(moves, np.take(nexts[state], options.argmin(axis=0)), 0)
        stays.append(
            np.array([rows, since[rows], stop, current[rows], targets])[:, stop > since[rows]]
        )
        current[rows], since[rows] = np.where(moves, targets, state), stop
        is_placed[targets, rows] = True
    is_skipped = ~is_placed & ((arrivals <= since) | ~np.isin(current, finals))
    refuse(
        is_skipped.any(axis=0), "A state was reached that the transitions do not lead to, in {}."
    )

    rows, start, stop, sources, targets = (joined := np.hstack(stays))[
        :, joined[0].argsort(kind="stable")
    ]
    added = [] if id in table else [(id, rows.astype(np.int64) + 1)]
    labelled = [
        (name, pd.Categorical.from_codes(codes.astype(np.intp), pd.Index(labels)))
        for name, codes, labels in (
            ("istate", sources, order),
            ("state", targets, [_CENSORED, *order[1:]]),
        )
    ]
    return with_columns(
        table, rows.astype(np.intp), [*added, ("start", start), ("stop", stop), *labelled]
    )


def _read_graph(states: Any, transitions: Any) -> tuple[list[str], list[list[int]]]:
    """The states in an order that every path keeps, and the numbers of those that follow each."""
    if not (isinstance(states, Mapping) and isinstance(transitions, Mapping) and states):
        raise DataError("states and transitions must be dicts, as in the example of episodes.")
    if not all(isinstance(name, str) for name in (*states, *transitions)):
        raise DataError("Name the states by text, such as 'well' or '0'.")
    if len(first := [name for name in transitions if name not in states]) != 1:
        raise DataError(
            "Just one state of transitions is the first, and has no entry in states. Here that is "
            f"true of {listing(first) or 'none'}."
        )
    graph = {
        source: [
            choose("A state in transitions", name, states) for name in np.ravel(names).tolist()
        ]
        for source, names in transitions.items()
    }
    earlier = {name: [source for source in graph if name in graph[source]] for name in states}
    if lost := [name for name in states if not earlier[name] or name == _CENSORED]:
        raise DataError(f"No transition leads to {lost[0]!r}, or that name is taken.")
    try:
        order = list(TopologicalSorter(earlier).static_order())
    except CycleError:
        raise DataError("A state can be entered twice. Build such rows with tmerge.") from None
    return order, [sorted({*map(order.index, graph.get(name, []))}) for name in order]


def _read_states(order: list[str], states: Mapping[str, str], data: Any, env: Any) -> Floats:
    """By state and patient, the times and whether each was reached. Near times are made equal."""
    spans = [as_surv(evaluate(states[name], data, env), states[name]) for name in order[1:]]
    times, reached = np.zeros((2, len(order), len(spans[0].stop)))
    times[1:], reached[1:] = [span.stop for span in spans], [span.status for span in spans]
    is_known = np.isfinite(times)
    ranks, distinct = rank_times(times[is_known])
    times[is_known], times[~is_known] = distinct[ranks], np.nan
    return np.array([times, np.where(is_known | (reached == 0), reached, np.nan)])
