"""``pspline(x)``: a cubic spline whose curvature the model penalises."""

from dataclasses import dataclass

import numpy as np

from medmodels.errors import DataError
from medmodels.formula.bases import cubic_splines, curvatures, place_knots
from medmodels.formula.call import Call
from medmodels.formula.values import Matrix, Value
from medmodels.numerics.arrays import Floats

_PIECES, _DF = 10, 4
_VALUES_A_PIECE = 4  # distinct values, at the least


@dataclass(frozen=True)
class Spline:
    """The columns of a penalised spline: x itself, then its departures from a straight line.

    Each has mean zero in the sample, and the later ones are uncorrelated with the first. The sum
    of their squared coefficients is the integral of the curve's squared second derivative or, in
    a Cox model, the sum of its B-splines' squared second differences.

    Attributes
    ----------
    argument, sample
        What the spline is a function of, and its distinct values.
    weights
        Turn the B-splines into the columns.
    df, penalty
        The degrees of freedom or the multiplier of the penalty, if the formula fixed one.
    """

    argument: str
    sample: Floats
    knots: tuple[Floats, float, float]
    weights: Floats
    df: float | None
    penalty: float | None

    def columns(self, values: Floats) -> Floats:
        present = np.isfinite(values)
        columns = np.full((len(values), self.weights.shape[1]), np.nan, order="F")
        columns[present] = cubic_splines(values[present], *self.knots) @ self.weights
        return columns


def pspline(
    call: Call,
    x: Value,
    df: Value = None,
    nterm: Value = None,
    knots: Value = None,
    lambda_: Value = None,
    theta: Value = None,
) -> Matrix:
    values = call.column(x)
    if theta is not None:
        if lambda_ is not None or not 0 < (share := call.number(theta, "theta")) < 1:
            raise call.error("theta must lie between 0 and 1, and takes the place of lambda")
        lambda_ = share / (1 - share)

    def learn() -> Spline:
        sample = call.sample(values)
        distinct = np.unique(sample)
        if len(distinct) < 2 * _VALUES_A_PIECE:
            raise DataError(
                f"{call.node.text} needs {2 * _VALUES_A_PIECE} distinct values or more. Use "
                f"factor({call.source(x)})."
            )
        if call.memory.has_baseline:
            return _by_differences(call, x, sample, distinct, df, nterm, knots, lambda_)
        pieces = min(_PIECES, len(distinct) // _VALUES_A_PIECE)
        pieces = pieces if nterm is None else call.count(nterm, "nterm")
        placed = place_knots(call, _crowded_at_the_ends(distinct, pieces), pieces - 1, knots, None)
        if not np.diff(placed[0]).all():
            raise call.error("a knot is listed twice")
        weights = _weights(sample, placed, _curvature_root(*placed))
        return Spline(
            call.source(x), distinct, placed, weights, *_smoothing(call, df, lambda_, weights)
        )

    spline = call.learn(learn)
    labels = ["linear", *map(str, range(1, spline.weights.shape[1]))]
    return Matrix(spline.columns(values), labels)


def _by_differences(
    call: Call,
    x: Value,
    sample: Floats,
    distinct: Floats,
    df: Value,
    nterm: Value,
    knots: Value,
    penalty: Value,
) -> Spline:
    """That of R's survival: even knots, and second differences (Eilers and Marx, 1996)."""
    if knots is not None:
        raise call.error("a Cox model's knots are evenly spaced, so give nterm")
    df = _DF if df is None and penalty is None else df
    wanted = _DF if df is None else call.number(df, "df")
    pieces = round(2.5 * min(wanted, 40)) if wanted else 15
    pieces = max(pieces, 3) if nterm is None else call.count(nterm, "nterm", 3)
    placed = place_knots(call, np.linspace(distinct[0], distinct[-1], 2), pieces - 1, None, None)
    # On even knots, a second difference is the second derivative at a knot times the squared gap.
    gap = (distinct[-1] - distinct[0]) / pieces
    weights = _weights(sample, placed, gap**2 * curvatures(*placed))
    smoothing = _smoothing(call, df if wanted else None, penalty, weights)
    return Spline(call.source(x), distinct, placed, weights, *smoothing)


def _crowded_at_the_ends(distinct: Floats, pieces: int) -> Floats:
    """The ends of the pieces. At even quantiles one piece would span the whole of a long tail."""
    shares, last = np.linspace(0, 1, pieces + 1), len(distinct) - 1
    even = min(2 * pieces, last)  # leaves each piece two values
    ranks = even * shares + (last - even) * np.sin(np.pi / 2 * shares) ** 2
    return np.asarray(np.interp(ranks, np.arange(last + 1), distinct))


def _smoothing(
    call: Call, df: Value, penalty: Value, weights: Floats
) -> tuple[float | None, float | None]:
    if df is not None and penalty is not None:
        raise call.error("give df or lambda, not both")
    if df is not None and not 1 < call.number(df, "df") < weights.shape[1]:
        raise call.error(f"df must lie between 1 and {weights.shape[1]}, the number of columns")
    if penalty is not None and call.number(penalty, "lambda") < 0:
        raise call.error("lambda cannot be negative")
    return (
        None if df is None else call.number(df, "df"),
        None if penalty is None else call.number(penalty, "lambda"),
    )


def _curvature_root(inner: Floats, low: float, high: float) -> Floats:
    # The second derivative is linear between the knots, so its square integrates exactly.
    widths = np.diff([low, *inner, high])
    gram = np.diag(np.append(widths, 0) + np.append(0, widths)) / 3
    gram += (np.diag(widths, 1) + np.diag(widths, -1)) / 6
    return np.asarray(np.linalg.cholesky(gram).T @ curvatures(inner, low, high))


def _weights(sample: Floats, placed: tuple[Floats, float, float], root: Floats) -> Floats:
    inner, low, high = placed
    # B-splines give a constant with weights of one, and x with the means of three knots.
    knots = np.concatenate([[low] * 3, inner, [high] * 3])
    line = np.column_stack([np.ones(len(inner) + 4), np.convolve(knots, np.ones(3) / 3, "valid")])
    line[:, 1] -= sample.mean()
    basis = cubic_splines(sample, inner, low, high)
    conditions = np.vstack([line.T @ basis.T @ basis, root])
    sizes = np.abs(conditions).max(axis=1, keepdims=True)
    departures = (np.linalg.inv(conditions / sizes) / sizes.T)[:, 2:]
    return np.column_stack([line[:, 1], departures])
