"""The functions that make factors."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, listing
from medmodels.formula.arithmetic import at_precision
from medmodels.formula.call import Call
from medmodels.formula.contrasts import NAMED, Contrast
from medmodels.formula.values import Factor, Value, as_factor, label_of

_MAX_POLY_LEVELS = 26


def cross(factors: list[Factor], join: Callable[[tuple[str, ...]], str]) -> Factor:
    """The combinations that occur, with the first factor changing slowest."""
    codes = np.zeros(len(factors[0].codes), dtype=np.intp)
    present = np.logical_and.reduce([factor.codes >= 0 for factor in factors])
    combinations: list[tuple[str, ...]] = [()]
    for factor in factors:
        labels = factor.labels
        pairs = codes[present] * len(labels) + factor.codes[present]
        codes[present], seen = pd.factorize(pairs, sort=True)
        combinations = [
            (*combinations[pair // len(labels)], labels[pair % len(labels)])
            for pair in seen.tolist()
        ]
    codes[~present] = -1
    return Factor(codes, [join(combination) for combination in combinations])


def _constants(call: Call, value: Value, what: str) -> list[Any]:
    items = list(value) if isinstance(value, tuple) else [value]
    if not items or not all(isinstance(item, str | int | float) for item in items):
        raise call.error(f"{what} must be constants, as in c('a', 'b')")
    return items


def _relabel(call: Call, factor: Factor, labels: Value) -> Factor:
    if labels is None:
        return factor
    names = [label_of(label) for label in _constants(call, labels, "labels")]
    if len(names) != len(factor.levels):
        raise call.error(f"there are {len(factor.levels)} levels but {len(names)} labels")
    return replace(factor, levels=names).with_levels(list(dict.fromkeys(names)))


def _factor(
    call: Call, x: Value, levels: Value = None, labels: Value = None, ordered: Value = False
) -> Factor:
    factor = as_factor(x, call.node.text)
    if levels is not None:
        wanted = [factor.spelling(level) for level in _constants(call, levels, "levels")]
        if len(set(wanted)) < len(wanted):
            raise call.error("a level is listed twice")
        factor = factor.with_levels(wanted)
    elif not call.memory.admits_new_levels:
        known = call.learn(lambda: factor.without_empty().levels)
        if not call.memory.learning or len(known) < len(factor.levels):
            factor = factor.conformed(known, call.source(x))
    kind: Any = "ordered" if call.flag(ordered, "ordered") or factor.kind == "ordered" else "typed"
    return replace(_relabel(call, factor, labels), kind=kind, contrast=None)


def _find_level(call: Call, factor: Factor, level: Value, by_position: bool) -> str:
    labels = factor.labels
    if by_position and isinstance(level, float):
        position = call.count(level, "the position of the reference level")
        if label_of(level) in labels and labels.index(label_of(level)) != position - 1:
            raise call.error(
                f"{position} is both a position and a label; put the label that you mean in quotes"
            )
        if position <= len(labels):
            return labels[position - 1]
    elif isinstance(level, str | int | float) and factor.spelling(level) in labels:
        return factor.spelling(level)
    raise DataError(f"In {call.node.text}: the reference must be one of {listing(labels, 20)}.")


def _relevel(call: Call, x: Value, ref: Value) -> Factor:
    factor = as_factor(x, call.node.text)
    first = call.learn(lambda: _find_level(call, factor, ref, by_position=True))
    rest = [label for label in factor.labels if label != first]
    return replace(factor.with_levels([first, *rest]), kind="typed", contrast=None)


def _coded(call: Call, x: Value, contr: Value = None, levels: Value = None) -> Factor:
    factor = _factor(call, x, levels)
    if isinstance(contr, str):
        contr = NAMED.get(contr, contr)
    if not isinstance(contr, Contrast | None):
        raise call.error(f"the contrast must be one of {', '.join(NAMED)}")
    if isinstance(levels, float):
        raise call.error("give levels=c(...); keeping only some contrasts is not supported")
    if contr and contr.scheme == "poly" and len(factor.levels) > _MAX_POLY_LEVELS:
        raise call.error(f"polynomial contrasts take {_MAX_POLY_LEVELS} levels at most")
    if contr and contr.reference is not None and call.memory.learning:
        _find_level(call, factor, contr.reference, by_position=False)
    return replace(factor, contrast=contr)


def _treatment(call: Call, reference: Value = None, base: Value = None) -> Contrast:
    level = base if reference is None else reference
    if level is None:
        return Contrast()
    if call.node.head == "contr.treatment" and not isinstance(level, str):
        raise call.error("name the reference level in quotes, as in contr.treatment(base = 'b')")
    return Contrast("treatment", label_of(_constants(call, level, "the reference")[0]))


def _cut(
    call: Call,
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: Value = False,
    right: Value = True,
    dig_lab: Value = 3,
) -> Value:
    values = call.column(x)
    closed_right, closed_end = (
        call.flag(right, "right"),
        call.flag(include_lowest, "include.lowest"),
    )
    if isinstance(breaks, tuple):
        edges = np.sort(call.numbers(breaks, "breaks"))
    else:
        edges = call.learn(
            lambda: _even_breaks(call.sample(values), call.count(breaks, "breaks", 2))
        )
    if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise call.error("breaks must be two or more different numbers")

    stored = at_precision(edges, values)
    codes = stored.searchsorted(values, side="left" if closed_right else "right") - 1
    if closed_end:
        codes[values == stored[0]], codes[values == stored[-1]] = 0, len(edges) - 2
    codes[codes >= len(edges) - 1] = -1
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1)

    for digits in range(min(call.count(dig_lab, "dig.lab"), 17), 18):
        marks = [f"{edge + 0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(marks)) == len(marks):
            break
    pattern = "({},{}]" if closed_right else "[{},{})"
    levels = [pattern.format(*pair) for pair in pairwise(marks)]
    if closed_end:
        end = 0 if closed_right else -1
        levels[end] = f"[{levels[end][1:-1]}]"
    return _relabel(call, Factor(codes, levels), labels)


def _even_breaks(values: Any, pieces: int) -> Any:
    """Equal pieces, with the outer edges moved out by a thousandth of the range as in R."""
    low, high = values.min(), values.max()
    edges = np.linspace(low, high, pieces + 1)
    edges[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    return edges


def _interaction(
    call: Call, x: Value, *others: Value, drop: Value = True, sep: Value = "."
) -> Factor:
    factors = [as_factor(value, call.node.text) for value in (x, *others)]
    crossed = cross(factors[::-1], lambda labels: str(sep).join(labels[::-1]))
    if len(set(crossed.levels)) < len(crossed.levels):
        raise call.error(
            f"different combinations get the same label; choose another sep than {sep!r}"
        )
    return crossed


def _strata(call: Call, x: Value, *others: Value) -> Factor:
    names = [arg.label for arg in call.node.args]
    factors = [as_factor(value, call.node.text) for value in (x, *others)]
    if not others:
        return Factor(factors[0].codes, [f"{names[0]}={label}" for label in factors[0].labels])
    return cross(factors, lambda labels: ", ".join(map("{}={}".format, names, labels, strict=True)))


def _named(contrast: Contrast) -> Callable[..., Value]:
    return lambda call: contrast


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _named(contrast) for name, contrast in NAMED.items()},
    **dict.fromkeys(["contr.treatment", "Treatment"], _treatment),
    **dict.fromkeys(["factor", "as.factor"], _factor),
    "ordered": lambda call, x, levels=None, labels=None: _factor(call, x, levels, labels, True),
    "C": _coded,
    "relevel": _relevel,
    "cut": _cut,
    "interaction": _interaction,
    "strata": _strata,
}
TAKE_AS_TYPED = frozenset(["factor", "as.factor", "ordered", "C"])
