"""Operators, mathematical functions and summaries, with R's treatment of missing values."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from medmodels.errors import DataError, listing
from medmodels.formula.call import MAX_SIZE, Call
from medmodels.formula.slips import NUMBER, check_is_labels
from medmodels.formula.values import (
    Factor,
    Matrix,
    Surv,
    Value,
    as_factor,
    as_labels,
    label_of,
    logical,
    missing_rows,
)
from medmodels.numerics.arrays import Floats

Function = Callable[..., Value]


def elementwise(call: Call, operation: Callable[..., Any], *args: Value) -> Value:
    """Apply a NumPy operation to columns and constants alike."""
    has_column = any(isinstance(arg, np.ndarray | Factor | Matrix | Surv) for arg in args)
    sizes = {len(arg) for arg in args if isinstance(arg, tuple)} - {1}
    if len(sizes) > (0 if has_column else 1):
        raise call.error("vectors of different lengths cannot be combined; to match any, use %in%")
    operands = [
        call.numbers(arg, call.source(arg))
        if isinstance(arg, int | float | str | tuple | None)
        else call.column(arg)
        for arg in args
    ]
    result = np.asarray(operation(*operands), dtype=np.float64)
    if has_column:
        return result
    return tuple(result.tolist()) if sizes else float(result[0])


def _truth(call: Call, operation: Callable[..., Any], *args: Value) -> Value:
    """As `elementwise`, for an operation that gives 1, 0 or NaN."""
    result = elementwise(call, operation, *args)
    if isinstance(result, np.ndarray):
        return logical(result == 1, np.isnan(result))
    return result == 1 if result in (0, 1) else result


def _unary(operation: Callable[[Floats], Any]) -> Function:
    return lambda call, x: elementwise(call, operation, x)


def _binary(operation: Callable[[Floats, Floats], Any]) -> Function:
    return lambda call, x, y: elementwise(call, operation, x, y)


def _parallel(operation: np.ufunc, skipping: np.ufunc) -> Function:
    def function(call: Call, x: Value, *others: Value, na_rm: Value = False) -> Value:
        chosen = skipping if call.flag(na_rm, "na.rm") else operation
        return elementwise(call, lambda *args: functools.reduce(chosen, args), x, *others)

    return function


def signed_sum(call: Call, *args: Value) -> Value:
    def total(*operands: Floats) -> Any:
        signs = zip(call.node.labels, operands, strict=True)
        return functools.reduce(np.add, (x if sign == "+" else -x for sign, x in signs))

    return elementwise(call, total, *args)


def _log(call: Call, x: Value, base: Value = None) -> Value:
    if base is None:
        return elementwise(call, np.log, x)
    return elementwise(call, lambda x, base: np.log(x) / np.log(base), x, base)


def _round(call: Call, x: Value, digits: Value = 0) -> Value:
    scale = 10.0 ** np.clip(call.count(digits, "digits", least=-MAX_SIZE), -300, 300)

    def nearest(x: Floats) -> Any:
        """As in R, 0.15 goes down because it is stored as a little less; true ties go to even."""
        down, up = np.floor(x * scale) / scale, np.ceil(x * scale) / scale
        return np.select(
            [x - down < up - x, x - down > up - x], [down, up], np.rint(x * scale) / scale
        )

    return elementwise(call, nearest, x)


def at_precision(constants: Floats, column: Floats) -> Floats:
    """Constants to compare with a column. If that came from float32, its 0.2 is not float64's."""
    narrow = constants.astype(np.float32)
    if np.array_equal(narrow, constants) or (constants == np.rint(constants)).all():
        return constants
    is_narrow = np.array_equal(column.astype(np.float32), column, equal_nan=True)
    return narrow.astype(np.float64) if is_narrow else constants


def _comparison(operation: np.ufunc) -> Function:
    def compare(call: Call, x: Value, y: Value) -> Value:
        if any(
            isinstance(v, str) or (isinstance(v, Factor) and v.kind != "logical") for v in (x, y)
        ):
            x, y = _comparable_codes(call, x, y, ordering=operation not in (np.equal, np.not_equal))
        return _truth(call, outcome, x, y)

    def outcome(x: Floats, y: Floats) -> Any:
        x, y = (at_precision(a, b) if len(a) == 1 else a for a, b in ((x, y), (y, x)))
        return np.where(np.isnan(x) | np.isnan(y), np.nan, operation(x, y))

    return compare


def _comparable_codes(call: Call, x: Value, y: Value, ordering: bool) -> list[Value]:
    """Numbers that compare as the labels do."""
    factors = [v for v in (x, y) if isinstance(v, Factor)]
    sides = [_labels_or_constant(call, v, other) for v, other in ((x, y), (y, x))]
    known = [label for v in factors for label in v.labels]
    labels = [label for v in sides for label in ([v] if isinstance(v, str) else v.labels)]
    if ordering and (not factors or factors[0].kind != "ordered" or set(labels) - set(known)):
        for factor in factors:
            check_is_labels(factor, call.source(factor))
        raise call.error("only numbers, and the levels of an ordered categorical, have an order")
    places = {label: float(i) for i, label in enumerate(dict.fromkeys(known + labels))}
    return [
        places[v] if isinstance(v, str) else np.array([*map(places.get, v.labels), np.nan])[v.codes]
        for v in sides
    ]


def _labels_or_constant(call: Call, value: Value, other: Value) -> Factor | str:
    if isinstance(value, str | int | float):
        return other.spelling(value) if isinstance(other, Factor) else label_of(value)
    if isinstance(value, tuple):
        raise call.error("to match any of several values, use %in%")
    factor = as_labels(value, call.node.text)
    if isinstance(other, float | np.ndarray):
        check_is_labels(factor, call.source(value))
    return factor


def _within(call: Call, x: Value, table: Value) -> Value:
    items = table if isinstance(table, tuple) else (table,)
    if not all(isinstance(item, str | int | float) for item in items):
        raise call.error("the right side must be constants, as in c(1, 2)")
    if isinstance(x, np.ndarray) and not any(isinstance(item, str) for item in items):
        found = np.isin(x, at_precision(call.numbers(table, "the right side"), x))
        return logical(found, np.isnan(x))
    factor = _labels_or_constant(call, x, items[0] if items else None)
    if isinstance(factor, str):
        raise call.error("the left side must be a column")
    wanted = [factor.spelling(item) for item in items]
    return logical(factor.with_levels(wanted).codes >= 0, factor.codes < 0)


def _and(call: Call, x: Value, y: Value) -> Value:
    def both(x: Floats, y: Floats) -> Any:
        return np.where((x == 0) | (y == 0), 0, np.abs(np.sign(x) * np.sign(y)))

    return _truth(call, both, x, y)


def _not(call: Call, x: Value) -> Value:
    return _truth(call, lambda x: 1 - np.abs(np.sign(x)), x)


def _or(call: Call, x: Value, y: Value) -> Value:
    return _not(call, _and(call, _not(call, x), _not(call, y)))


def _ifelse(call: Call, test: Value, yes: Value, no: Value) -> Value:
    def pick(test: Floats, yes: Floats, no: Floats) -> Any:
        return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))

    branches = (yes, no)
    if all(
        isinstance(v, bool) or (isinstance(v, Factor) and v.kind == "logical") for v in branches
    ):
        return _truth(call, pick, test, yes, no)
    if not any(
        isinstance(v, str) or (isinstance(v, Factor) and v.kind != "logical") for v in branches
    ):
        return elementwise(call, pick, test, yes, no)
    levels: list[str] = []
    codes: list[Any] = []
    for branch in branches:
        side = _labels_or_constant(call, branch, None)
        codes.append(
            len(levels)
            + (0 if isinstance(side, str) else np.where(side.codes < 0, np.nan, side.codes))
        )
        levels += [side] if isinstance(side, str) else side.labels
    chosen = np.nan_to_num(pick(call.column(test), *codes), nan=-1).astype(np.intp)
    missing = {"nan"} if any(isinstance(v, float) and np.isnan(v) for v in branches) else set()
    return Factor(chosen, levels, "text").with_levels(sorted(set(levels) - missing))


def _is_na(call: Call, x: Value) -> Value:
    if not isinstance(x, np.ndarray | Factor | Matrix):
        raise call.error("the argument must be a column")
    return logical(missing_rows(x))


def _as_numeric(call: Call, x: Value) -> Value:
    if not isinstance(x, Factor) or x.kind in ("logical", "dates"):
        return elementwise(call, np.positive, x)
    if x.kind != "text":
        labels = x.labels
        if all(map(NUMBER.fullmatch, labels)) and labels != [
            str(k + 1) for k in range(len(labels))
        ]:
            raise DataError(
                f"{call.node.text} could mean the labels ({listing(labels, 3)}) or their places. "
                f"For the labels, write as.numeric(as.character({call.source(x)}))."
            )
        return np.where(x.codes < 0, np.nan, x.codes + 1)
    if odd := [label for label in x.labels if not NUMBER.fullmatch(label)]:
        raise DataError(f"{call.node.text} meets entries that are not numbers: {listing(odd)}.")
    return np.array([*map(float, x.labels), np.nan])[x.codes]


def _as_character(call: Call, x: Value) -> Value:
    factor = as_factor(x, call.node.text)
    return Factor(factor.codes, factor.labels, "text")


def _summary(statistic: Callable[[Floats], Any]) -> Function:
    def function(call: Call, x: Value, na_rm: Value = True) -> Value:
        call.flag(na_rm, "the second argument, na.rm,")
        values = call.column(x)
        return call.learn(lambda: float(statistic(call.sample(values))))

    return function


def variance(x: Floats) -> Any:
    return ((x - x.mean()) ** 2).sum() / np.float64(len(x) - 1)


def _quantile(
    call: Call, x: Value, probs: Value = (0, 0.25, 0.5, 0.75, 1), na_rm: Value = True
) -> Value:
    values, shares = call.column(x), call.numbers(probs, "probs")
    if not ((shares >= 0) & (shares <= 1)).all():
        raise call.error("probs must lie between 0 and 1")
    found = call.learn(lambda: tuple(np.quantile(call.sample(values), shares).tolist()))
    return found[0] if len(found) == 1 else found


def _vector(call: Call, *items: Value) -> Value:
    flat = tuple(v for item in items for v in (item if isinstance(item, tuple) else (item,)))
    if not all(isinstance(item, str | int | float) for item in flat):
        raise call.error("only constants can be joined; cbind() joins columns")
    if len(flat) > 10 * MAX_SIZE:
        raise call.error(f"a vector may have {10 * MAX_SIZE:,} constants at most")
    return flat


def _sequence(
    call: Call, from_: Value, to: Value, by: Value = None, length_out: Value = None
) -> Value:
    first, last = call.number(from_, "the start"), call.number(to, "the end")
    if length_out is not None:
        return tuple(np.linspace(first, last, call.count(length_out, "length.out")).tolist())
    step = (1 if last >= first else -1) if by is None else call.number(by, "by")
    steps = call.count(
        float(np.floor(np.float64(last - first) / step + 1e-10)), "the number of steps", 0
    )
    return tuple((first + step * np.arange(steps + 1)).tolist())


_MATHS: dict[str, Callable[[Floats], Any]] = {
    **{
        name: getattr(np, name)
        for name in (
            *("abs", "sign", "sqrt", "exp", "expm1", "log2", "log10", "log1p", "floor", "trunc"),
            *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh"),
            *("arcsin", "arccos", "arctan", "arcsinh", "ceil", "square"),
        )
    },
    "ceiling": np.ceil,
    "lgamma": special.gammaln,
    "plogis": special.expit,
    "qlogis": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
}
_COMPARISONS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}

FUNCTIONS: dict[str, Function] = {
    **{name: _unary(operation) for name, operation in _MATHS.items()},
    **{symbol: _comparison(operation) for symbol, operation in _COMPARISONS.items()},
    **dict.fromkeys(["(", "I"], lambda call, x: x),
    **dict.fromkeys(["^", "power"], _binary(np.power)),
    **dict.fromkeys(["&", "&&"], _and),
    **dict.fromkeys(["|", "||"], _or),
    **dict.fromkeys(["pmin", "minimum"], _parallel(np.minimum, np.fmin)),
    **dict.fromkeys(["pmax", "maximum"], _parallel(np.maximum, np.fmax)),
    **dict.fromkeys(["ifelse", "where"], _ifelse),
    **dict.fromkeys(["is.na", "isnan"], _is_na),
    **dict.fromkeys([":", "seq"], _sequence),
    "+": signed_sum,
    "*": _binary(np.multiply),
    "/": _binary(np.divide),
    "%%": _binary(np.mod),
    "%/%": _binary(np.floor_divide),
    "%in%": _within,
    "!": _not,
    "log": _log,
    "round": _round,
    "as.numeric": _as_numeric,
    "as.integer": lambda call, x: elementwise(call, np.trunc, _as_numeric(call, x)),
    "as.logical": lambda call, x: _not(call, _not(call, x)),
    "as.character": _as_character,
    "c": _vector,
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "min": _summary(np.min),
    "max": _summary(np.max),
    "sum": _summary(np.sum),
    "var": _summary(variance),
    "sd": _summary(lambda x: np.sqrt(variance(x))),
    "quantile": _quantile,
}
