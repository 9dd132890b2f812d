"""The way back from a linear predictor to the scale of the response."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from medmodels.formula import Node
from medmodels.numerics._families import inverse_link
from medmodels.numerics.arrays import Floats
from medmodels.numerics.families import Family

Inverse = Callable[[Floats], tuple[Floats, Floats]]  # gives the values and their slopes


class Link(NamedTuple):
    """`inverse` takes a mean back from the scale `name`, and `ratio` a difference of two."""

    name: str
    inverse: Inverse | None = None
    ratio: Inverse | None = None


def _power(log_base: float, shift: float, logs: Floats) -> tuple[Floats, Floats]:
    with np.errstate(over="ignore"):
        values = np.exp(log_base * logs)
    return values - shift, log_base * values


def _square(roots: Floats) -> tuple[Floats, Floats]:
    return roots.clip(0) ** 2, 2 * roots.clip(0)


def _logarithm(name: str, base: float, shift: float = 0.0) -> Link:
    power = partial(_power, np.log(base))
    return Link(name, partial(power, shift), None if shift else partial(power, 0.0))


IDENTITY, LOG = Link("identity"), _logarithm("log", np.e)
_TRANSFORMS = {
    "log": LOG,
    "log2": _logarithm("log2", 2),
    "log10": _logarithm("log10", 10),
    "log1p": _logarithm("log1p", np.e, 1),
    "sqrt": Link("sqrt", _square),
}


def apply_inverse(inverse: Inverse, band: Floats) -> Floats:
    """Map columns of estimates, their errors, and their lower and upper limits."""
    (values, slopes), (low, _), (high, _) = (inverse(band[:, j].copy()) for j in (0, 2, 3))
    errors = band[:, 1] * np.abs(slopes)
    return np.column_stack([values, errors, np.minimum(low, high), np.maximum(low, high)])


def family_link(family: Family, response: Node | None) -> Link:
    """The family's link or, where that is the identity, a transformation of the response."""
    if family.link != "identity":
        ratio = LOG.ratio if family.link in ("log", "logit") else None
        return Link(family.link, partial(inverse_link, family), ratio)
    if not response or response.kind != "call":
        return IDENTITY
    name, inner = response.head.removeprefix("np."), response.args[0]
    if name not in _TRANSFORMS or len(response.args) > 1:
        return IDENTITY
    if name.startswith("log") and inner.calls("+") and inner.labels == ("+", "+"):
        shifts = [arg.value for arg in inner.args if isinstance(arg.value, float)]
        if shifts and name != "log1p":
            return _logarithm(response.text, float(name[3:] or np.e), shifts[0])
    return _TRANSFORMS[name]
