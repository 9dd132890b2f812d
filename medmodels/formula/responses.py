"""The functions that make a response out of several columns."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula.call import Call
from medmodels.formula.slips import check_is_labels
from medmodels.formula.values import Factor, Matrix, Surv, Value, label_of
from medmodels.numerics._scan import all_among
from medmodels.numerics.arrays import Floats


def _cbind(call: Call, x: Value, *others: Value) -> Matrix:
    columns = [call.column(value) for value in (x, *others)]
    return Matrix(np.array(columns).T, [arg.label for arg in call.node.args])


def _surv(
    call: Call, time: Value, time2: Value = None, event: Value = None, type: Value = None
) -> Surv:
    if event is None:
        time2, event = None, time2
    kind = "right" if time2 is None else "counting"
    if type is not None and not (isinstance(type, str) and type == kind):
        raise call.error("write Surv(time, status) or Surv(start, stop, status)")
    stop = call.column(time if time2 is None else time2)
    start = None
    if time2 is not None:
        start = np.full_like(stop, time) if isinstance(time, float) else call.column(time)
    if event is None:
        return Surv(start, stop, np.ones_like(stop), "every row")
    return Surv(start, stop, *_status(call, event))


def _status(call: Call, event: Value) -> tuple[Floats, str]:
    """Events as 1 and censoring as 0, and the words for which was which."""
    name = call.source(event)
    if isinstance(event, Factor) and event.kind != "logical" and event.levels:
        check_is_labels(event, name)
        raise DataError(
            f"The status {name} holds labels ({listing(event.labels)}). Say which is the event, "
            f"as in {name} == {event.labels[-1]!r}."
        )
    status = call.column(event)
    if isinstance(event, Factor):
        call.learn(lambda: 1)
        return status, f"{name} is true"
    # New data keep the fit's coding: there, a column of ones may be all censored.
    code = call.learn(lambda: 1 if all_among(status, 0, 1) else 2)
    if all_among(status, code - 1, code):
        return status - (code - 1), f"{name} = {code} (censored: {code - 1})"
    codes = np.unique(status[~np.isnan(status)]).tolist()
    raise DataError(
        f"The status {name} has the codes {', '.join(map(label_of, codes[:8]))}"
        f"{', ...' * (len(codes) > 8)}, but one kind of event is coded 0/1 or 1/2. Say which code "
        f"is the event, as in {name} == {label_of(codes[-1])}; with competing risks, that fits "
        "the hazard of one cause and censors the others."
    )


FUNCTIONS: dict[str, Callable[..., Value]] = {"cbind": _cbind, "Surv": _surv}
