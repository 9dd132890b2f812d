"""A frame's response, checked against a family and coded as numbers."""

from dataclasses import dataclass, replace

import numpy as np

from medmodels.errors import DataError, FormulaError, listing
from medmodels.formula.frame import Frame, numeric
from medmodels.formula.slips import check_is_labels
from medmodels.formula.values import Factor, Matrix, Surv, as_factor
from medmodels.numerics._families import Variance
from medmodels.numerics._scan import all_among
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.families import FAMILIES, Family
from medmodels.numerics.irls import Outcome


@dataclass(frozen=True)
class Response:
    """The outcome to fit, and the parts from which its weights were multiplied.

    Attributes
    ----------
    precision
        Each row's weight, including its binomial trials but not its frequency.
    event
        In words, what a binomial model gives the probability of.
    """

    outcome: Outcome
    precision: Floats
    counts: Floats
    trials: Floats
    event: str | None = None

    @property
    def is_binary(self) -> bool:
        """Whether each row is one yes or no, which cannot be overdispersed."""
        return self.event is not None and all_among(self.outcome.y, 0, 1)

    def is_fractional(self, family: Family) -> bool:
        """Whether a family of counts has been given values that are not."""
        if not family.has_unit_scale:
            return False
        counts = self.outcome.y * self.trials if family.name == "binomial" else self.outcome.y
        return not (np.abs(counts - np.rint(counts)) < 1e-3).all()


def read_response(frame: Frame, family: Family) -> Response:
    ones = np.ones(frame.rows.n_used)
    precision = ones if frame.weights is None else frame.weights
    trials, event = ones, None
    if family.variance == Variance.BINOMIAL:
        y, given, event = _binomial(frame)
        trials = precision if given is None else given
        precision = precision if given is None else precision * given
    else:
        y = _numbers(frame, family)
    if y.min() == y.max():
        raise DataError(
            f"The response {frame.response_name} is the same in every row used, so there is "
            "nothing to model."
        )
    weights = precision if frame.counts is None else precision * frame.counts
    offset = np.zeros(len(y)) if frame.offset is None else frame.offset
    counts = ones if frame.counts is None else frame.counts
    return Response(Outcome(y, weights, offset), precision, counts, trials, event)


def read_limits(frame: Frame) -> tuple[Response, Floats]:
    """A normal response with stand-ins where it is censored; and its low and its high limits."""
    value, node = frame.response, frame.formula.response
    if not (isinstance(value, Surv) and node and node.calls("Censored")):
        response = read_response(frame, FAMILIES["gaussian"])
        return response, np.array([response.outcome.y] * 2)
    assert value.upper is not None
    _refuse(frame, value.upper < value.stop, "has its limits the wrong way round", "")
    if not (value.status % 2).any() and not (np.ptp(value.status) and np.ptp(value.stop)):
        raise DataError(
            f"The response {frame.response_name} is censored in every row used. Is a flag the "
            "wrong way round?"
        )
    limits = np.where(
        [value.status == 2, value.status == 0], [[-np.inf], [np.inf]], [value.stop, value.upper]
    )
    middles = replace(frame, response=(value.stop + value.upper) / 2)
    return read_response(middles, FAMILIES["gaussian"]), limits


def _binomial(frame: Frame) -> tuple[Floats, Floats | None, str]:
    """The share of successes, the trials if they were given, and the event in words."""
    value, name = frame.response, frame.response_name
    assert value is not None
    if isinstance(value, Matrix):
        if len(value.labels) != 2:
            raise FormulaError(f"A binomial response is cbind(successes, failures), not {name}.")
        _refuse(frame, value.values.min(axis=1) < 0, "has a negative count", "")
        trials = value.values.sum(axis=1)
        return value.values[:, 0] / trials, trials, f"{value.labels[0]} (against {value.labels[1]})"
    if isinstance(value, Factor):
        check_is_labels(value, name)
        factor = as_factor(value.without_empty(), name)
        if len(factor.levels) > 2:
            raise DataError(
                f"A binomial response has two levels, but {name} has {listing(factor.labels)}. "
                f"Say which is the event, as in {name} == {factor.labels[-1]!r}."
            )
        first, last = factor.labels[0], factor.labels[-1]
        event = (
            f"{name} is true" if factor.kind == "logical" else f"{name} = {last} (against {first})"
        )
        return factor.codes.astype(np.float64), None, event
    y = numeric(value, name, "A binomial model")
    mend = (
        f"Code it 0/1, name the event as in {name} == {y.max():g}, or use "
        "cbind(successes, failures)."
    )
    _refuse(frame, (y < 0) | (y > 1), "lies outside 0 to 1", mend)
    return y, None, f"{name} = 1"


def _numbers(frame: Frame, family: Family) -> Floats:
    assert frame.response is not None
    name = family.name.replace("_", " ")
    y = numeric(frame.response, frame.response_name, f"The response of a {name} model")
    if family.name in ("gamma", "inverse_gaussian"):
        _refuse(frame, y <= 0, "is not positive", f"The {name} family needs positive values.")
    elif family.variance != Variance.CONSTANT:
        _refuse(frame, y < 0, "is negative", f"The {name} family does not allow that.")
    return y


def _refuse(frame: Frame, rows: Mask, problem: str, mend: str) -> None:
    if rows.any():
        where = frame.rows.name(rows)
        raise DataError(f"The response {frame.response_name} {problem} in {where}. {mend}".strip())
