"""The way back from a linear predictor to the scale of the response."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from medmodels.formula import Frame, Node
from medmodels.numerics._families import inverse_link
from medmodels.numerics.arrays import Floats
from medmodels.numerics.families import Family

Inverse = Callable[[Floats], tuple[Floats, Floats]]  # gives the values and their slopes


class Link(NamedTuple):
    """`inverse` takes a mean back from the scale `name`, and `ratio` a difference of two.

    It `is_relative` where a baseline takes the place of the intercept.
    """

    name: str
    inverse: Inverse | None = None
    ratio: Inverse | None = None
    is_relative: bool = False


def _power(log_base: float, shift: float, logs: Floats) -> tuple[Floats, Floats]:
    with np.errstate(over="ignore"):
        values = np.exp(log_base * logs)
    return values - shift, log_base * values


def _square(shift: float, roots: Floats) -> tuple[Floats, Floats]:
    return roots.clip(0) ** 2 - shift, 2 * roots.clip(0)


def _in_turn(first: Inverse, second: Inverse, values: Floats) -> tuple[Floats, Floats]:
    between, inner = first(values)
    values, outer = second(between)
    return values, inner * outer


def _logarithm(name: str, base: float, shift: float = 0.0) -> Link:
    power = partial(_power, np.log(base))
    return Link(name, partial(power, shift), None if shift else partial(power, 0.0))


IDENTITY, LOG = Link("identity"), _logarithm("log", math.e)
RELATIVE = LOG._replace(is_relative=True)
DRAWN_FOR = "frame of a drawn response"  # in `env`, the frame whose transformation it keeps
_BASES = {"log": math.e, "log1p": math.e, "log2": 2, "log10": 10}


def apply_inverse(inverse: Inverse, band: Floats) -> Floats:
    """Map columns of estimates, their errors, and their lower and upper limits."""
    (values, slopes), (low, _), (high, _) = (inverse(band[:, j].copy()) for j in (0, 2, 3))
    errors = band[:, 1] * np.abs(slopes)
    return np.column_stack([values, errors, np.minimum(low, high), np.maximum(low, high)])


def family_link(family: Family, frame: Frame) -> Link:
    """The family's link, and any transformation of the response."""
    own = _transformation(frame)
    if family.link == "identity":
        return own
    inverse = partial(inverse_link, family)
    if own.inverse:
        return Link(f"{family.link} of {own.name}", partial(_in_turn, inverse, own.inverse))
    return Link(family.link, inverse, LOG.ratio if family.link in ("log", "logit") else None)


def _transformation(frame: Frame) -> Link:
    """A logarithm or a root, of anything plus a constant."""

    def constant(node: Node) -> float | None:
        value = node.value if node.kind == "constant" else frame.memory.states.get(node.key)
        return value if isinstance(value, float) and not node.args else None

    frame = (frame.options.get("env") or {}).get(DRAWN_FOR, frame)
    node = frame.formula.response
    while node and node.calls("I", "(", "Censored"):
        node = node.args[0]
    if (
        not node
        or not node.args
        or (name := node.head.removeprefix("np.")) not in (*_BASES, "sqrt")
    ):
        return IDENTITY
    inner, *rest = node.args
    parts = zip(inner.labels, inner.args, strict=True) if inner.calls("+") else ()
    shift = sum((constant(arg) or 0) * float(f"{sign}1") for sign, arg in parts) + (name == "log1p")
    name, base = (
        node.text if shift or rest else name,
        constant(rest[0]) if rest else _BASES.get(name),
    )
    if node.head.endswith("sqrt"):
        return Link(name, partial(_square, shift))
    return _logarithm(name, base, shift) if base else Link(name)
