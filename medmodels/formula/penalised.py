"""``pspline(x)``: a cubic spline whose curvature the model penalises."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from medmodels.errors import DataError
from medmodels.formula.bases import cubic_splines, curvatures, place_knots
from medmodels.formula.call import Call
from medmodels.formula.values import Matrix, Value
from medmodels.numerics.arrays import Floats

_PIECES = 10
_VALUES_A_PIECE = 4  # distinct values, at the least


@dataclass(frozen=True)
class Spline:
    """The columns of a penalised spline: x itself, then its departures from a straight line.

    Each has mean zero in the sample, and the later ones are uncorrelated with the first. The sum
    of their squared coefficients is the integral of the curve's squared second derivative.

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
) -> Matrix:
    values = call.column(x)

    def learn() -> Spline:
        sample = call.sample(values)
        distinct = np.unique(sample)
        if len(distinct) < 2 * _VALUES_A_PIECE:
            raise DataError(
                f"{call.node.text} needs {2 * _VALUES_A_PIECE} distinct values or more. Use "
                f"factor({call.source(x)})."
            )
        pieces = min(_PIECES, len(distinct) // _VALUES_A_PIECE)
        pieces = pieces if nterm is None else call.count(nterm, "nterm")
        placed = place_knots(call, _crowded_at_the_ends(distinct, pieces), pieces - 1, knots, None)
        if not np.diff(placed[0]).all():
            raise call.error("a knot is listed twice")
        weights = _weights(sample, *placed)
        return Spline(
            call.source(x), distinct, placed, weights, *_smoothing(call, df, lambda_, weights)
        )

    spline = call.learn(learn)
    labels = ["linear", *map(str, range(1, spline.weights.shape[1]))]
    return Matrix(spline.columns(values), labels)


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


def _weights(sample: Floats, inner: Floats, low: float, high: float) -> Floats:
    # The second derivative is linear between the knots, so its square integrates exactly.
    widths = np.diff([low, *inner, high])
    gram = np.diag(np.append(widths, 0) + np.append(0, widths)) / 3
    gram += (np.diag(widths, 1) + np.diag(widths, -1)) / 6
    root = np.linalg.cholesky(gram).T @ curvatures(inner, low, high)
    # B-splines give a constant with weights of one, and x with the means of three knots.
    knots = np.concatenate([[low] * 3, inner, [high] * 3])
    line = np.column_stack([np.ones(len(inner) + 4), np.convolve(knots, np.ones(3) / 3, "valid")])
    line[:, 1] -= sample.mean()
    basis = cubic_splines(sample, inner, low, high)
    conditions = np.vstack([line.T @ basis.T @ basis, root])
    sizes = np.abs(conditions).max(axis=1, keepdims=True)
    departures = (np.linalg.inv(conditions / sizes) / sizes.T)[:, 2:]
    return np.column_stack([line[:, 1], departures])
