"""Start-stop rows from a table of subjects and tables of what happened to them."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, listing
from medmodels.formula import (
    Factor,
    Table,
    as_factor,
    as_labels,
    as_pandas,
    evaluate,
    label_of,
    name_rows,
    numeric,
    says_censored,
)
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.ranking import rank_times
from medmodels.survival.influence import bounds_of
from medmodels.survival.splitting import cut_rows, with_columns
from medmodels.survival.timeline import accumulate

Changes = Mapping[str, Any] | None


class _Change(NamedTuple):
    """What one new column is made of. `values` may number some `labels`. Other rows are `blank`."""

    name: str
    kind: str
    subjects: Indices
    times: Floats
    values: Floats
    labels: list[Any] | None
    blank: float

    def blanked(self, censored: Any) -> _Change:
        """An event that has labels needs one for the rows without it."""
        if self.kind != "event" or not self.labels:
            return self
        known = [label for label in self.labels if says_censored(label_of(label))]
        if censored is None and len(known) != 1:
            raise DataError(
                f"The event {self.name} has the labels {listing(self.labels)}. Name the one for no "
                "event in censored=, which may be a new one."
            )
        labels = list(
            dict.fromkeys([*self.labels, blank := known[0] if censored is None else censored])
        )
        return self._replace(labels=labels, blank=labels.index(blank))


@checked_options
def tmerge(
    data: Any,
    *,
    id: str,
    tstop: str | float,
    tstart: str | float = 0,
    event: Changes = None,
    cumevent: Changes = None,
    tdc: Changes = None,
    cumtdc: Changes = None,
    censored: Any = None,
    env: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Split each subject's follow-up wherever something happens, as R's ``tmerge`` does.

    Each of the four kinds of change is a dict of new columns. A column is given as ``time``, as
    ``(time, value)``, or with another table first, as ``(visits, time, value)``. Times and values
    are names or expressions. Rows with a missing one, or of another subject, are passed over.

    Parameters
    ----------
    data
        A row for each subject.
    id : str
        The column that names the subject, in every table.
    tstop, tstart : str or float
        The end of follow-up, and its start.
    event, cumevent : dict, optional
        The value, or its running sum, in the row that ends at that time; else zero.
    tdc, cumtdc : dict, optional
        The value, or its running sum, in the rows from that time on. Before the first it is
        missing, or zero for a sum or where no value is named.
    censored : str, optional
        Where an event's values are labels, that of no event; by default one such as "censored".
    env
        As in `lm`.

    Returns
    -------
    DataFrame
        The columns of `data`, then ``tstart``, ``tstop`` and the new ones.

    Examples
    --------
    >>> import medmodels as mm
    >>> patients = {"id": [1], "days": [90], "died": [1]}
    >>> labs = {"id": [1, 1], "day": [0, 30], "bili": [1.1, 2.4]}
    >>> mm.tmerge(
    ...     patients, id="id", tstop="days", event={"death": ("days", "died")},
    ...     tdc={"bili": (labs, "day", "bili")},
    ... ).iloc[:, 3:]
       tstart  tstop  death  bili
    0     0.0   30.0      0   1.1
    1    30.0   90.0      1   2.4
    """
    table, ids = as_pandas(data), as_labels(evaluate(id, data, env), "id=")
    if (bad := (ids.codes < 0) | pd.Index(ids.codes).duplicated()).any():
        raise DataError(f"{id} is missing or repeated in {name_rows(table.index, bad)}.")
    start, stop = (numeric(_column(v, data, env), str(v), "Follow-up") for v in (tstart, tstop))
    given = {"event": event, "cumevent": cumevent, "tdc": tdc, "cumtdc": cumtdc}
    if not all(isinstance(columns, Mapping | None) for columns in given.values()):
        raise DataError("Each kind of change is a dict, as in tdc={'name': ('time', 'value')}.")
    changes = [
        _read_change(name, kind, parts, data, ids, id, env).blanked(censored)
        for kind, columns in given.items()
        for name, parts in (columns or {}).items()
    ]
    if (bad := ~(np.isfinite(stop - start) & (stop > start))).any():
        raise DataError(
            f"{tstop} is missing, or not after the start, in {name_rows(table.index, bad)}."
        )

    # One key orders all that happens, by subject and time.
    everyone, parts = np.arange(len(table)), [start, stop, *(change.times for change in changes)]
    ranks, times = rank_times(np.concatenate(parts))
    owners = np.concatenate([everyone, everyone, *(change.subjects for change in changes)])
    keys, n = owners * len(times) + ranks, len(table)
    is_inside = (keys[:n][owners] <= keys) & (keys <= keys[n : 2 * n][owners])
    edges = np.sort(keys[is_inside])
    edges = edges[np.append(True, edges[1:] > edges[:-1])]
    first, end = edges.searchsorted(keys[: 2 * n]).reshape(2, n)
    rows, _, places = cut_rows(first, end, table.shape[1])
    pieces = edges[places], edges[places + 1]
    added = [("tstart", times[pieces[0] % len(times)]), ("tstop", times[pieces[1] % len(times)])]
    own_keys = np.split(keys, np.cumsum([*map(len, parts)]))[2:-1]
    for change, own in zip(changes, own_keys, strict=True):
        added.append((change.name, _fill(change, own, rows, *pieces, ids)))
    replaced = {"tstart", "tstop"} & {tstart, tstop}
    return with_columns(table, rows, added, [name for name in table if name not in replaced])


def _column(given: Any, data: Any, env: Any) -> Any:
    if isinstance(given, Real):
        return np.full(Table(data).n_rows, float(given))
    return evaluate(given, data, env)


def _read_change(
    name: str, kind: str, parts: Any, data: Any, ids: Factor, id: str, env: Any
) -> _Change:
    parts = list(parts) if isinstance(parts, tuple | list) else [parts]
    source = parts.pop(0) if parts and not isinstance(parts[0], str | Real) else data
    if len(parts) not in (1, 2):
        raise DataError(f"Give {name} a time, (time, value), or (table, time, value).")
    times = numeric(_column(parts[0], source, env), parts[0], f"The time of {name}")
    subjects = np.arange(len(times))
    if source is not data:
        subjects = _match(as_labels(evaluate(id, source, env), "id="), ids, id)
    values, labels = np.ones(len(times)), None
    if parts[1:]:
        value = _column(parts[1], source, env)
        if isinstance(value, Factor) and value.kind != "logical" and not kind.startswith("cum"):
            value = as_factor(value, parts[1])
            values, labels = np.where(value.codes < 0, np.nan, value.codes), list(value.levels)
        else:
            values = numeric(value, parts[1], f"The value of {name}")
    is_used = np.isfinite(times) & (subjects >= 0) & ~np.isnan(values)
    is_used &= (values != 0) | (kind != "cumevent")  # a zero is no event
    blank = np.nan if labels or (kind == "tdc" and parts[1:]) else 0
    return _Change(name, kind, subjects[is_used], times[is_used], values[is_used], labels, blank)


def _match(labels: Factor, ids: Factor, id: str) -> Indices:
    """Each label's row among the subjects, or -1."""
    is_numbers = labels.is_numbered and ids.is_numbered
    known, asked = (pd.Index(np.array(f.levels) if is_numbers else f.labels) for f in (ids, labels))
    places = known[ids.codes].get_indexer(asked)
    if len(asked) and (places < 0).all():
        raise DataError(
            f"No {id} of another table ({listing(labels.labels, 3)}) is among the subjects."
        )
    if not is_numbers and (places < 0).any():
        folded, lost = known.str.strip().str.casefold(), asked[places < 0]
        if len(near := lost[lost.str.strip().str.casefold().isin(folded)]):
            raise DataError(f"{id} {near[0]!r} differs from a subject's only by case or spaces.")
    return np.asarray(np.append(places, -1)[labels.codes])


def _fill(
    change: _Change, keys: Indices, rows: Indices, starts: Indices, stops: Indices, ids: Factor
) -> Any:
    """The new column, for pieces of `rows` that have the keys `starts` and `stops`."""
    order = keys.argsort(kind="stable")
    keys, subjects, values = keys[order], change.subjects[order], change.values[order]
    if change.kind.startswith("cum"):
        accumulate(values, bounds_of(subjects, len(ids.codes)))
    elif (clash := (keys[1:] == keys[:-1]) & (values[1:] != values[:-1])).any():
        who = ids.labels[ids.codes[subjects[clash.argmax()]]]
        raise DataError(f"{change.name} has two values at one time, for the subject {who}.")
    is_event = change.kind.endswith("event")
    latest = keys.searchsorted(stops if is_event else starts, "right") - 1
    own, wanted = (keys, stops) if is_event else (subjects, rows)
    is_found = np.append(own, -1)[latest] == wanted
    found = np.append(values, change.blank)[np.where(is_found, latest, -1)]
    if change.labels:
        codes = np.nan_to_num(found, nan=-1).astype(np.intp)
        return pd.Categorical.from_codes(codes, pd.Index(change.labels))
    return found.astype(np.int64) if change.blank == 0 and (found % 1 == 0).all() else found
