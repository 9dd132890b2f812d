"""Follow-up cut into pieces at given times."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, listing
from medmodels.formula import (
    Memory,
    Table,
    as_pandas,
    evaluate,
    name_rows,
    read_formula,
    surv_arguments,
)
from medmodels.numerics.arrays import Floats, Indices, spans
from medmodels.survival.follow_up import as_surv
from medmodels.survival.timeline import read_times, slack

_MAX_CELLS = 1_000_000_000


@checked_options
def surv_split(
    formula: str,
    data: Any,
    cut: Any,
    *,
    start: str | None = None,
    end: str | None = None,
    event: str | None = None,
    episode: str | None = None,
    id: str | None = None,
    censored: Any = None,
    env: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Cut each row's follow-up at some times, as R's ``survSplit`` does.

    Parameters
    ----------
    formula : str
        ``Surv(time, status) ~ .`` keeps all the columns; or name those to keep. The response may
        have a start. A row in which it is missing stays whole.
    data, env
        As in `lm`.
    cut : array_like
        The times.
    start, end, event : str, optional
        Names for the new columns. By default they are those in the response; or, where that has an
        expression or no start, "tstart", "tstop" and "event". One kind of event is coded 0/1.
    episode, id : str, optional
        Names for columns that number the stretch between the cuts, and the row, each from 1.
    censored
        As in `survfit`.

    Returns
    -------
    DataFrame
        A row for each piece.

    Examples
    --------
    >>> import medmodels as mm
    >>> lung = mm.datasets.load("lung")
    >>> mm.surv_split("Surv(time, status) ~ sex", lung, [180], episode="period").head(2)
       sex  tstart   time  status  period
    0    1     0.0  180.0       0       1
    1    1   180.0  306.0       1       2
    """
    parts, table, cuts = read_formula(formula), as_pandas(data), np.unique(read_times(cut, "cut"))
    node = parts.response
    rules = Memory(status="either", censored=censored)
    span = as_surv(node and evaluate(node.text, data, env, rules), node.text if node else "nothing")
    first, last = np.zeros(len(table)) if span.start is None else span.start, span.stop
    if (empty := last <= first).any():
        raise DataError(
            f"The stop time is not after the start time in {name_rows(table.index, empty)}. A "
            "piece is at risk on (start, stop], so each needs some length."
        )
    is_known = np.isfinite(first + last + span.status)
    margin = slack(np.sort(np.append(cuts, last[is_known][:1000])), last[is_known])
    lowest = cuts.searchsorted(first + margin, "right") * is_known
    highest = np.maximum(cuts.searchsorted(last - margin) * is_known, lowest)
    rows, bounds, stretches = cut_rows(lowest, highest + 1, table.shape[1])
    starts, stops = np.append(0, cuts)[stretches], np.append(cuts, 0)[stretches]
    starts[bounds[:-1]], stops[bounds[1:] - 1] = first, last
    status = np.zeros(len(rows))
    status[bounds[1:] - 1] = span.status

    own = [arg.head if arg and arg.kind == "name" else None for arg in surv_arguments(node)]
    names = [
        a or b or c
        for a, b, c in zip((start, end, event), own, ("tstart", "tstop", "event"), strict=True)
    ]
    kept = table.columns.tolist() if parts.has_dot else parts.predictors.names
    if unknown := [name for name in kept if name not in table]:
        raise DataError(f"The data have no column {listing(unknown)}.")
    added = [*zip(names, (starts, stops, _coded(status, span.causes, span.censored)), strict=True)]
    added += [(name, values) for name, values in ((episode, stretches + 1), (id, rows + 1)) if name]
    return with_columns(table, rows, added, [name for name in kept if name not in own])


def cut_rows(first: Indices, end: Indices, width: int) -> tuple[Indices, Indices, Indices]:
    """Rows each become a range. Returns each piece's row, the rows' bounds, and the ranges."""
    if (n := int((end - first).sum())) * (width + 3) > _MAX_CELLS:
        raise DataError(f"That would make {n:,} rows. For effects that change with time, use tt().")
    return np.arange(len(first)).repeat(end - first), *spans(first, end)


def with_columns(
    table: pd.DataFrame, rows: Indices, added: list[tuple[str, Any]], kept: list[Any] | None = None
) -> pd.DataFrame:
    """Some rows of a table under new labels, with more columns."""
    kept = table.columns.tolist() if kept is None else kept
    names = [*kept, *(name for name, _ in added)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"The result would have two columns named {twice[0]!r}. Rename one.")
    source = Table(table)
    return pd.DataFrame(
        {name: source.stored(name).take(rows) for name in kept} | dict(added), copy=False
    )


def _coded(status: Floats, causes: tuple[str, ...], censored: str) -> Any:
    if causes:
        codes = np.nan_to_num(status, nan=-1).astype(np.intp)
        return pd.Categorical.from_codes(codes, pd.Index([censored, *causes]))
    return status if np.isnan(status).any() else status.astype(np.int64)
