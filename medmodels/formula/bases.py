"""Polynomials, splines and scaling: terms that learn a basis from the data and keep it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from formulaic.transforms import basis_spline, poly

from medmodels.errors import DataError, ExtrapolationWarning, warn
from medmodels.formula.call import Call
from medmodels.formula.values import Matrix, Value
from medmodels.numerics.arrays import Floats

_MAX_DEGREE = 25
_MAX_SPLINE_COLUMNS = 200
_ROWS = 16_384  # evaluated at a time, so that the recurrence works in cache


def _numbered(values: Floats) -> Matrix:
    return Matrix(values, [str(j + 1) for j in range(values.shape[1])])


def _degree(call: Call, degree: Value) -> int:
    whole = call.count(degree, "the degree")
    if whole > _MAX_DEGREE:
        raise call.error(f"the degree may be {_MAX_DEGREE} at most")
    return whole


def _poly(call: Call, x: Value, degree: Value = 1, raw: Value = False) -> Matrix:
    values, order = call.column(x), _degree(call, degree)
    if call.flag(raw, "raw"):
        return _numbered(poly(values, order, raw=True, _state={}))

    def learn() -> dict[str, Any]:
        sample = call.sample(values)
        if len(np.unique(sample[:1000])) <= order and len(np.unique(sample)) <= order:
            raise DataError(f"{call.node.text} needs more than {order} distinct values.")
        state: dict[str, Any] = {}
        poly(sample, order, _state=state)
        return state

    return _numbered(poly(values, order, _state=call.learn(learn)).__wrapped__)


def _scale(call: Call, x: Value, center: Value = True, scale: Value = True) -> Floats:
    values = call.column(x)

    def learn() -> tuple[float, float]:
        sample = call.sample(values)
        middle = sample.mean() if center is True else call.number(center, "center")
        spread = float(np.sqrt(((sample - middle) ** 2).sum() / max(len(sample) - 1, 1)))
        if not isinstance(scale, bool):
            spread = call.number(scale, "scale")
        if scale is not False and spread == 0:
            raise DataError(f"{call.node.text} divides by zero: the column does not vary.")
        return middle, 1.0 if scale is False else spread

    middle, spread = call.learn(learn)
    return (values - middle) / spread


def place_knots(
    call: Call, sample: Floats, n_inner: int, knots: Value, boundary: Value
) -> tuple[Floats, float, float]:
    """The inner knots, by default at quantiles, and the two boundary knots."""
    if boundary is None:
        low, high = sample.min(), sample.max()
    elif len(ends := call.numbers(boundary, "Boundary.knots")) == 2:
        low, high = np.sort(ends)
        sample = sample[(sample >= low) & (sample <= high)]
    else:
        raise call.error("Boundary.knots must be two numbers")
    if not 0 < high - low < np.inf or not len(sample):
        raise DataError(f"{call.node.text} needs values that vary, between its boundary knots.")
    if n_inner < 0:
        raise call.error("df is too small for this spline")
    if knots is not None:
        inner = np.sort(call.numbers(knots, "knots"))
    else:
        places = np.arange(1, n_inner + 1) * (len(sample) - 1) / (n_inner + 1)
        inner = np.interp(places, np.arange(len(sample)), np.sort(sample))
        # Heaped values put quantiles on the boundary. R moves them an eighth of the way in.
        if len(inside := inner[(inner > low) & (inner < high)]):
            inner[inner == low] = low + (inside[0] - low) / 8
            inner[inner == high] = high - (high - inside[-1]) / 8
    if len(inner) > _MAX_SPLINE_COLUMNS:
        raise call.error(f"a spline may have {_MAX_SPLINE_COLUMNS} knots at most")
    if not ((inner > low) & (inner < high)).all():
        raise DataError(
            f"In {call.node.text}: the knots {inner.tolist()} must lie strictly between "
            f"{low:g} and {high:g}. Give other knots."
        )
    return inner, low, high


def _b_splines(values: Floats, inner: Floats, low: float, high: float, degree: int) -> Floats:
    """The whole basis, continued as polynomials outside the boundary."""
    state = {
        "lower_bound": low,
        "upper_bound": high,
        "knots": [low] * (degree + 1) + inner.tolist() + [high] * (degree + 1),
    }
    basis = np.empty((len(values), len(inner) + degree + 1), order="F")
    for start in range(0, len(values), _ROWS):
        rows = slice(start, start + _ROWS)
        columns = basis_spline(
            values[rows],
            degree=degree,
            include_intercept=True,
            extrapolation="extend",
            _state=state,
        )
        for j, column in columns.items():
            basis[rows, j] = column
    return basis


def cubic_splines(values: Floats, inner: Floats, low: float, high: float) -> Floats:
    """The whole cubic basis, continued as straight lines outside the boundary."""
    inside = np.clip(values, low, high)
    basis = _b_splines(inside, inner, low, high, 3)
    for edge, far, way in [(low, high, 1), (high, low, -1)]:
        # At an end only the two outermost B-splines have a slope.
        near = abs(np.append(inner[::way], far)[0] - edge)
        beyond = np.maximum(way * (inside - values), 0) * (3 / near)
        basis[:, ::way][:, 0] += beyond
        basis[:, ::way][:, 1] -= beyond
    return basis


def curvatures(inner: Floats, low: float, high: float) -> Floats:
    """The second derivative of each cubic B-spline at each knot (de Boor, 2001, chapter 10)."""
    knots = np.concatenate([[low] * 3, inner, [high] * 3])
    slopes = 3 * np.diff(np.eye(len(inner) + 4), axis=0) / (knots[3:] - knots[:-3])[:, None]
    return np.asarray(2 * np.diff(slopes, axis=0) / (knots[3:-1] - knots[1:-3])[:, None])


def _bs(
    call: Call,
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3,
    intercept: Value = False,
    Boundary_knots: Value = None,
) -> Matrix:
    values, order, whole = call.column(x), _degree(call, degree), call.flag(intercept, "intercept")
    n_inner = 0 if df is None else call.count(df, "df") - order - whole
    inner, low, high = call.learn(
        lambda: place_knots(call, call.sample(values), n_inner, knots, Boundary_knots)
    )
    if not call.memory.learning and ((values < low) | (values > high)).any():
        warn(
            ExtrapolationWarning(
                f"{call.node.text} is extrapolated beyond {low:g} to {high:g}, where it grows as "
                "a polynomial. A natural spline, ns(), stays linear there."
            )
        )
    return _numbered(_b_splines(values, inner, low, high, order)[:, 1 - whole :])


def _ns(
    call: Call,
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: Value = False,
    Boundary_knots: Value = None,
) -> Matrix:
    """Cubic B-splines, confined to those with no curvature at the boundary and linear beyond."""
    values, whole = call.column(x), call.flag(intercept, "intercept")
    n_inner = 0 if df is None else call.count(df, "df") - 1 - whole
    inner, low, high = call.learn(
        lambda: place_knots(call, call.sample(values), n_inner, knots, Boundary_knots)
    )
    basis, at_ends = cubic_splines(values, inner, low, high), curvatures(inner, low, high)[[0, -1]]
    rotation = np.linalg.qr(at_ends.T[1 - whole :], mode="complete")[0][:, 2:]
    return _numbered(np.einsum("ij,jk->ik", basis[:, 1 - whole :], rotation, order="F"))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "poly": _poly,
    "scale": _scale,
    "bs": _bs,
    "ns": _ns,
}
