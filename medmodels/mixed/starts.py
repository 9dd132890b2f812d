"""The first coefficients of a nonlinear model."""

from itertools import combinations, product
from typing import Any

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import CURVES, NewRows, Parameters, arguments_of
from medmodels.numerics._curve import Curve
from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Mask, as_numbers, tally
from medmodels.numerics.basis import orthonormal_matrix

_BINS = 24
_LINEAR = {"Asym", "A", "B", "R0", "A1", "A2"}


def first_coefficients(
    parameters: Parameters, rows: NewRows, y: Floats, weights: Floats, start: Any
) -> tuple[Floats, Mask]:
    """From the option, or else the curve's own. Also, which coefficients are aliased.

    A value for a parameter holds in every row, whatever its terms.
    """
    names, own = parameters.design.names, parameters.tape.parameters
    given = _read_start(start, names, own)
    lacking = [
        k
        for j, k in enumerate(own)
        if not {k, *np.array(names)[parameters.owners == j]} & given.keys()
    ]
    if lacking:
        given = _self_start(parameters, parameters.inputs(rows), y, weights, lacking) | given
    x, coef, aliased = parameters.columns(rows), np.zeros(len(names)), np.zeros(len(names), bool)
    for j, (name, design) in enumerate(parameters.designs.items()):
        places = parameters.owners == j
        z, basis = orthonormal_matrix(
            np.asfortranarray(x[:, places]), np.arange(len(x)), design.intercept
        )
        coef[places], aliased[places] = (
            given.get(name, 0) * basis.transform @ z.mean(axis=0),
            basis.aliased,
        )
    return np.array([given.get(k, v) for k, v in zip(names, coef, strict=True)]) * ~aliased, aliased


def _read_start(start: Any, names: list[str], parameters: Any) -> dict[str, float]:
    if start is None:
        return {}
    is_named = hasattr(start, "keys")
    values = np.atleast_1d(as_numbers("start", list(dict(start).values()) if is_named else start))
    keys = list(dict(start)) if is_named else names if len(values) == len(names) else parameters
    if values.shape != (len(keys),) or not np.isfinite(values).all():
        raise DataError(f"start must have one finite number for each of {listing(names, 20)}.")
    if unknown := [key for key in keys if key not in {*names, *parameters}]:
        raise DataError(f"start names {listing(unknown)}, but there are {listing(names, 20)}.")
    return dict(zip(keys, values.tolist(), strict=True))


def _self_start(
    parameters: Parameters, inputs: Floats, y: Floats, weights: Floats, lacking: list[str]
) -> dict[str, float]:
    """The best curve through the mean responses, from a grid of its rates or its place and scale.

    Given those, the other parameters are linear, and come by least squares.
    """
    mean, tape = parameters.formula.predictors, parameters.tape
    given = arguments_of(mean) if mean.calls(*CURVES) else {}
    roles = {k: arg.head for k, arg in given.items() if k not in ("Dose", "input")}
    if sorted(roles.values()) != sorted(tape.parameters) or given["input"] not in tape.inputs:
        raise DataError(
            f"Give {listing(lacking)} a value in start=. Only {', '.join(CURVES)} find their own, "
            "where the mean is one of them with a name for each parameter."
        )
    times = inputs[:, tape.inputs.index(given["input"])]
    if len(edges := np.unique(times)) < len(roles):
        raise DataError(f"{mean.head} needs {len(roles)} values of {given['input'].text} or more.")
    if len(edges) > _BINS:
        edges = np.unique(np.quantile(times, np.arange(1, _BINS + 1) / _BINS, method="lower"))
    sizes = tally(codes := edges.searchsorted(times), weights)
    table = np.column_stack([inputs, y]) * weights[:, None]
    table = group_sums(table, codes, len(edges)) / sizes[:, None]

    places = {role: tape.parameters.index(name) for role, name in roles.items()}
    linear = [j for role, j in places.items() if role in _LINEAR]
    grid = _grid(mean.head, np.append(times.min(), edges))
    points = np.zeros((len(grid), len(roles)))
    points[:, [j for role, j in places.items() if role not in {*_LINEAR, "lCl"}]] = grid
    curve = Curve(tape, np.tile(table[:, :-1], (len(grid), 1)))
    values = curve.evaluate(points.repeat(len(edges), axis=0))
    shapes = curve.slopes[:, linear] if linear else values[:, None]
    shapes = np.nan_to_num(shapes).clip(-1e100, 1e100).reshape(len(grid), len(edges), -1)
    products = (shapes.mT * sizes) @ shapes
    ridge = 1e-10 * products * np.eye(shapes.shape[2]) + 1e-300 * np.eye(shapes.shape[2])
    pulls = (sizes * table[:, -1]) @ shapes
    coefs = np.linalg.solve(products + ridge, pulls[..., None])[..., 0]
    best = np.nan_to_num(np.vecdot(coefs, pulls)).argmax()
    points[best, linear or places["lCl"]] = (
        coefs[best] if linear else -np.log(abs(coefs[best, 0]) + 1e-300)
    )
    return dict(zip(tape.parameters, points[best].tolist(), strict=True))


def _grid(curve: str, times: Floats) -> Floats:
    span = np.ptp(times)
    if curve in ("SSlogis", "SSfpl"):
        scales = span * 2.0 ** -np.arange(1.0, 7)
        scales = np.append(scales, -scales) if curve == "SSlogis" else scales
        return np.array(list(product(times[0] + span * np.arange(-1, 12) / 10, scales)))
    fastest = np.log(2 / (times[times > times[0]][0] - times[0]))
    rates = np.linspace(np.log(0.2 / span), fastest, 13)
    if curve == "SSasymp":
        return rates[:, None]
    ordered = rates[::-1] if curve == "SSbiexp" else rates
    pairs = list(combinations(ordered, 2))
    return np.array(pairs)
