"""Evaluation of R expressions over a table. Formula text never reaches Python's `eval`."""

from __future__ import annotations

import functools
import inspect
import keyword
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, FormulaError, listing, nearest
from medmodels.formula import arithmetic, bases, contrasts, factors, responses
from medmodels.formula.call import Call, Memory
from medmodels.formula.slips import check_spelling
from medmodels.formula.syntax import Node
from medmodels.formula.table import Table, read_column
from medmodels.formula.terms import SPECIALS
from medmodels.formula.values import Column, Factor, Matrix, Surv, Value, as_factor, as_labels

FUNCTIONS = arithmetic.FUNCTIONS | factors.FUNCTIONS | bases.FUNCTIONS | responses.FUNCTIONS
_COLUMNS = (np.ndarray, Factor, Matrix, Surv)
_CONSTANTS: dict[str, Value] = {
    **dict.fromkeys(["pi", "np.pi"], np.pi),
    "np.inf": np.inf,
    "T": True,
    "F": False,
    **contrasts.NAMED,
}


class Scope:
    """Where names are looked up: the table, then the user's `env`, then R's constants."""

    def __init__(self, table: Table, env: Mapping[str, Any] | None, memory: Memory) -> None:
        if not isinstance(env, Mapping | None):
            raise DataError("env must be a dict of your own functions and constants.")
        self.table = table
        self.env = env or {}
        self.memory = memory

    def column(self, node: Node) -> Column:
        """Evaluate an expression that must give a value for each row."""
        if node.kind == "name":
            value = self._evaluate(node)
        else:
            with np.errstate(all="ignore"):  # the caller reports NaN and inf, by row
                value = self._evaluate(node)
        if not isinstance(value, _COLUMNS):
            self.check_known(node)
            raise FormulaError(f"{node.text} must have a value for each row of the data.")
        return value

    def check_known(self, node: Node) -> None:
        """Refuse a plain name that stands for nothing, without reading its column."""
        if node.kind == "name" and node.head not in self.table and node.head not in self.env:
            raise self._unknown(node.head)

    def _evaluate(self, node: Node, as_typed: bool = False) -> Value:
        if node.kind == "constant":
            return node.value
        if node.kind == "name":
            return self._look_up(node, as_typed)
        if callable(own := self.env.get(node.head)):
            return self._call_own(own, node)
        function = FUNCTIONS.get(node.head.removeprefix("np.").removeprefix("numpy."))
        if function is None:
            raise self._unknown_function(node)
        values = [self._evaluate(arg, node.head in factors.TAKE_AS_TYPED) for arg in node.args]
        sources = {id(value): arg.label for value, arg in zip(values, node.args, strict=True)}
        call = Call(node, self.memory, sources)
        args, options = _split_arguments(node, values, _parameter)
        if problem := _misfit(function, len(args), tuple(options)):
            raise call.error(problem)
        return function(call, *args, **options)

    def _look_up(self, node: Node, as_typed: bool) -> Value:
        name = node.head
        if node.key == ".":
            raise FormulaError("The dot stands for columns only as a term on the right side.")
        if name in self.table:
            return self._recall(name, self.table[name], as_typed)
        if name in self.env:
            return self._read_own(self.env[name], name)
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        raise self._unknown(name)

    def _recall(self, name: str, value: Column, as_typed: bool) -> Column:
        """Check raw text in a fit. In a prediction, read a column as the fit's column was."""
        key, states = f"`{name}`", self.memory.states
        if self.memory.learning:
            if isinstance(value, Factor):
                if not as_typed:
                    check_spelling(value, name)
                states[key] = value.levels, value.kind
        elif key in states and states[key][1] != "logical":
            levels, kind = states[key]
            return replace(factors.extend_levels(as_labels(value, name), levels), kind=kind)
        elif key in states and isinstance(value, np.ndarray):
            if not np.isin(value[~np.isnan(value)], (0, 1)).all():
                raise DataError(f"Column {name!r} must be true or false, as it was in the fit.")
            return Factor(np.nan_to_num(value, nan=-1).astype(np.intp), *states[key])
        return value

    def _call_own(self, function: Callable[..., Any], node: Node) -> Value:
        values = [_exported(self._evaluate(arg)) for arg in node.args]
        args, options = _split_arguments(node, values, lambda label: label)
        return self._read_own(function(*args, **options), node.text)

    def _read_own(self, value: Any, name: str) -> Value:
        if callable(value):
            raise FormulaError(f"{name} is a function; call it, as in {name}(x).")
        if isinstance(value, np.generic) or getattr(value, "ndim", 1) == 0:
            value = value.item()
        if isinstance(value, str | bool | None):
            return value
        if isinstance(value, Real):
            return float(value)
        if len(value) == self.table.n_rows and self._is_column(name, value):
            return read_column(value, name)
        return tuple(v if isinstance(v, str | bool) else float(v) for v in np.ravel(value).tolist())

    def _is_column(self, name: str, value: Any) -> bool:
        """Knots given in `env` must stay knots for new data that has as many rows."""
        key = f"env {name}"
        if self.memory.learning:
            self.memory.states[key] = True
        return key in self.memory.states

    def _unknown(self, name: str) -> FormulaError:
        columns = [str(column) for column in self.table.names]
        return FormulaError(
            f"The data have no column {name!r}.{nearest(name, columns)} "
            f"The columns are {listing(list(self.table.names), 12)}."
        )

    def _unknown_function(self, node: Node) -> FormulaError:
        if node.head in SPECIALS:
            return FormulaError(f"{node.text} must be a term of its own, not inside a call.")
        if node.head in ("Censored", "frailty"):
            return FormulaError(f"This model cannot use {node.text}.")
        return FormulaError(
            f"Formulas have no function {node.head!r}.{nearest(node.head, FUNCTIONS)} "
            "Pass a function of your own in env=."
        )


@functools.lru_cache(maxsize=256)
def _misfit(function: Callable[..., Value], n_args: int, keywords: tuple[str, ...]) -> str | None:
    """What is wrong with calling a function so, if anything."""
    signature = inspect.signature(function)
    try:
        signature.bind(None, *[None] * n_args, **dict.fromkeys(keywords))
    except TypeError as error:
        names = [name.strip("_").replace("_", ".") for name in signature.parameters]
        return f"{error}; the arguments are {', '.join(names[1:])}"
    return None


def _parameter(label: str) -> str:
    name = label.replace(".", "_")
    return f"{name}_" if keyword.iskeyword(name) else name


def _split_arguments(
    node: Node, values: list[Any], rename: Callable[[str], str]
) -> tuple[list[Any], dict[str, Any]]:
    if node.head in ("+", "c", "cbind"):
        return values, {}
    labelled = list(zip(node.labels, values, strict=True))
    args = [value for label, value in labelled if not label]
    options = {rename(label): value for label, value in labelled if label}
    if len(args) + len(options) < len(values):
        raise FormulaError(f"In {node.text}: an argument is given twice.")
    return args, options


def _exported(value: Value) -> Any:
    """A value as the user's function sees it. It is a copy, so the data cannot be changed."""
    if isinstance(value, Factor):
        if value.kind == "logical" and value.codes.min() >= 0:
            return value.codes == 1
        factor = as_factor(value, "")
        return pd.Categorical.from_codes(factor.codes.copy(), pd.Index(factor.levels))
    if isinstance(value, Matrix):
        return value.values.copy()
    return value.copy() if isinstance(value, np.ndarray) else value
