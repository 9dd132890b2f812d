"""The functions that make a response out of several columns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from medmodels.errors import DataError, choose, listing
from medmodels.formula.arithmetic import at_precision
from medmodels.formula.call import Call
from medmodels.formula.slips import check_is_labels
from medmodels.formula.syntax import Node
from medmodels.formula.values import Factor, Matrix, Surv, Value, as_factor, label_of
from medmodels.numerics._scan import all_among
from medmodels.numerics.arrays import Floats

_MAX_CAUSES = 30


def _cbind(call: Call, x: Value, *others: Value) -> Matrix:
    columns = [call.column(value) for value in (x, *others)]
    return Matrix(np.array(columns).T, [arg.label for arg in call.node.args])


def _surv(
    call: Call, time: Value, time2: Value = None, event: Value = None, type: Value = None
) -> Surv:
    if type in ("left", "interval", "interval2"):
        return _bounded(call, call.column(time), time2, event, str(type))
    if event is None:
        time2, event = None, time2
    kind = "right" if time2 is None else "counting"
    if type is not None and not (isinstance(type, str) and type in (kind, "mstate")):
        raise call.error("write Surv(time, status) or Surv(start, stop, status)")
    stop = call.column(time if time2 is None else time2)
    start = None
    if time2 is not None:
        start = np.full_like(stop, time) if isinstance(time, float) else call.column(time)
    if event is None:
        return Surv(start, stop, np.ones_like(stop), "every row")
    if found := _causes(call, event, type == "mstate"):
        return Surv(start, stop, *found)
    return Surv(start, stop, *_status(call, event))


class SurvArguments(NamedTuple):
    start: Node | None
    stop: Node | None
    status: Node | None


def surv_arguments(node: Node | None) -> SurvArguments:
    """The expressions in a ``Surv()``, by their roles, however they were given."""
    pairs = list(zip(node.labels, node.args, strict=True)) if node and node.calls("Surv") else []
    named, rest = dict(pairs), (arg for label, arg in pairs if not label)
    time, time2, event = (
        named.get(name) or next(rest, None) for name in ("time", "time2", "event")
    )
    if time2 and event:
        return SurvArguments(time, time2, event)
    return SurvArguments(None, time, time2 or event)


def _status(call: Call, event: Value) -> tuple[Floats, str]:
    """Events as 1 and censoring as 0, and the words for which was which."""
    name, takes = call.source(event), call.memory.status
    competing = " For competing risks, name the censoring code in censored=." * (takes == "either")
    if isinstance(event, Factor) and event.kind != "logical" and event.levels:
        check_is_labels(event, name)
        raise DataError(
            f"The status {name} holds labels ({listing(event.labels)}). Say which is the event, "
            f"as in {name} == {event.labels[-1]!r}.{competing}"
        )
    status = call.column(event)
    if isinstance(event, Factor):
        call.learn(lambda: 1)
        return status, f"{name} is true"
    # New data keep the fit's coding: there, a column of ones may be all censored.
    are_counts = takes == "counts" and not all_among(status, 1, 2)
    code = call.learn(lambda: 1 if are_counts or all_among(status, 0, 1) else 2)
    if all_among(status, code - 1, code):
        return status - (code - 1), f"{name} = {code} (censored: {code - 1})"
    if are_counts and code == 1 and not (status < 0).any():
        return status, f"{name} counts them"
    codes = np.unique(status[~np.isnan(status)]).tolist()
    raise DataError(
        f"The status {name} has the codes {', '.join(map(label_of, codes[:8]))}"
        f"{', ...' * (len(codes) > 8)}, but one kind of event is coded 0/1 or 1/2. Say which code "
        f"is the event, as in {name} == {label_of(codes[-1])}; with competing risks, that fits "
        f"the hazard of one cause and censors the others.{competing}"
    )


def _causes(
    call: Call, event: Value, is_asked: bool
) -> tuple[Floats, str, tuple[str, ...], str] | None:
    """Each row's cause from 1, or 0 if it is censored; None for a status of one kind."""
    takes, censored, name = call.memory.status, call.memory.censored, call.source(event)
    if takes not in ("either", "causes"):
        return None
    is_labels = isinstance(event, Factor) and event.kind != "logical"
    if takes == "either" and censored is None and not (is_labels or is_asked):
        return None
    if isinstance(event, Factor):
        check_is_labels(event, name)
    factor = as_factor(event, name)
    labels = factor.labels
    if censored is not None:
        censored = factor.spelling(censored)
        if censored not in labels and not says_censored(censored):
            choose("censored", censored, labels)
    elif len(plain := [label for label in labels if says_censored(label)]) == 1:
        censored = plain[0]
    elif takes == "either":
        return None
    else:
        raise DataError(
            f"The status {name} has {listing(labels)}. Name the code for no event in censored=, "
            "or give censored=0 if there is none."
        )
    causes = tuple(label for label in labels if label != censored)
    if len(causes) > _MAX_CAUSES:
        raise DataError(
            f"The status {name} has {len(causes):,} causes; the limit is {_MAX_CAUSES}."
        )
    if twins := [label for label in causes if says_censored(label) and censored not in labels]:
        raise DataError(f"The status {name} has no {censored!r}. Give censored={twins[0]!r}.")
    codes = [0 if label == censored else causes.index(label) + 1 for label in labels]
    return np.array([*codes, np.nan])[factor.codes], f"{name} is not {censored}", causes, censored


def says_censored(label: str) -> bool:
    return label in ("0", "False") or label.casefold().startswith("cens")


def _bounded(call: Call, time: Floats, time2: Value, event: Value, kind: str) -> Surv:
    """R's three ways to write an event that is known only to lie between two times."""
    if call.memory.status != "intervals":
        raise call.error("only survreg takes left or interval censoring")
    if (time2 is not None) + (event is not None) != 1 + (kind == "interval"):
        forms = {"left": "time, status", "interval": "time, time2, code", "interval2": "low, high"}
        raise call.error(f"write Surv({forms[kind]}, type={kind!r})")
    if kind == "left":
        seen, words = _status(call, event if time2 is None else time2)
        return Surv(None, time, 2 - seen, f"the time has an upper limit; it is exact where {words}")
    upper = call.column(time2)
    if kind == "interval":
        codes = call.column(event)
        if not np.isin(codes[~np.isnan(codes)], range(4)).all():
            raise call.error("the code is 0 if right-censored, 1 if exact, 2 if left, 3 if between")
    else:
        time, codes = _between(time, upper)
    upper = np.where(codes == 3, upper, time)
    return Surv(None, time, codes, "the time has an upper limit", upper=upper)


def _between(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The first finite limit, and the code for which there are."""
    has_low, has_high = low > -np.inf, high < np.inf
    cases = [has_low & has_high, has_low, has_high]
    codes = np.select(cases, [np.where(low == high, 1, 3), 0, 2], np.nan)
    return np.where(has_low, low, np.where(has_high, high, np.nan)), codes


def _censored(
    call: Call,
    y: Value,
    upper: Value = None,
    left: Value = None,
    right: Value = None,
    below: Value = None,
    above: Value = None,
) -> Surv:
    """A measurement, in the codes of an interval-censored time."""
    values, sides = call.column(y), ((left, below, 2, "left"), (right, above, 0, "right"))
    if upper is not None:
        high = call.column(upper)
        if any(own is not None for own in (left, right, below, above)) or all_among(high, 0, 1):
            raise call.error(
                "write Censored(low, high), or name a flag, as in Censored(y, left=flag)"
            )
        values, codes = _between(values, np.where(np.isclose(values, high, 1e-9, 0), values, high))
        return Surv(None, values, codes, "", upper=np.where(codes == 3, high, values))
    codes = np.ones(len(values))
    for flag, limit, code, side in sides:
        if flag is not None and limit is not None:
            raise call.error(f"give {side}-censored rows by a flag or by a limit, not both")
        if limit is not None:
            limits = limit if isinstance(limit, float) else call.column(limit)
            limits = at_precision(np.atleast_1d(limits), values)
            marks = np.where(np.isnan(limits), np.nan, (code - 1) * (limits - values) >= 0)
            values = np.where(marks == 1, limits, values)
        else:
            marks = 0 * codes if flag is None else call.column(flag)
        if not all_among(marks, 0, 1):
            raise DataError(
                f"{side}= must be true or false, or 1 or 0. Say which rows, as in "
                f"{side} = {call.source(flag)} == 1."
            )
        if (marks * (1 - codes) < 0).any():
            raise DataError(f"In {call.node.text}: a row is censored on both sides.")
        codes += marks * (code - 1)
    return Surv(None, values, codes, "", upper=values)


FUNCTIONS: dict[str, Callable[..., Value]] = {"cbind": _cbind, "Surv": _surv, "Censored": _censored}
