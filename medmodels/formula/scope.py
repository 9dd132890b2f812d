"""Evaluation of R expressions over a table. Formula text never reaches Python's `eval`."""

import functools
import inspect
import keyword
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from medmodels.errors import DataError, FormulaError, listing, nearest
from medmodels.formula import arithmetic, bases, contrasts, factors, responses
from medmodels.formula.call import Call, Memory, numbers_of
from medmodels.formula.penalised import pspline
from medmodels.formula.slips import check_spelling
from medmodels.formula.syntax import Node
from medmodels.formula.table import Table, read_column
from medmodels.formula.terms import SPECIALS
from medmodels.formula.values import Column, Factor, Matrix, Surv, Value, as_factor, as_labels

FUNCTIONS = (
    arithmetic.FUNCTIONS
    | factors.FUNCTIONS
    | bases.FUNCTIONS
    | responses.FUNCTIONS
    | {"pspline": pspline}
)
_COLUMNS = (np.ndarray, Factor, Matrix, Surv)
_CONSTANTS: dict[str, Value] = {
    **dict.fromkeys(["pi", "np.pi"], np.pi),
    "np.inf": np.inf,
    "T": True,
    "F": False,
    **contrasts.NAMED,
}


class _Column(NamedTuple):
    """What a fit remembers of a column that it read."""

    kind: Any
    levels: Sequence[Any] = ()

    @classmethod
    def of(cls, value: Column) -> _Column:
        return cls(value.kind, value.levels) if isinstance(value, Factor) else cls("numbers")


class Scope:
    """Where names are looked up: the table, then the user's `env`, then R's constants."""

    def __init__(self, table: Table, env: Mapping[str, Any] | None, memory: Memory) -> None:
        if not isinstance(env, Mapping | None):
            raise DataError("env must be a dict of your own functions and constants.")
        self.table = table
        self.env = env or {}
        self.memory = memory
        self.columns: dict[str, Column] = {}  # those that a fit has looked up

    def column(self, node: Node) -> Column:
        """Evaluate an expression that must give a value for each row."""
        if node.kind == "name":
            value = self._evaluate(node)
        else:
            with np.errstate(all="ignore"):  # the caller reports NaN and inf, by row
                value = self._evaluate(node.args[0] if node.calls("tt") else node)
        if not isinstance(value, _COLUMNS):
            self.check_known(node)
            raise FormulaError(f"{node.text} must have a value for each row of the data.")
        return value

    def knows(self, name: str) -> bool:
        return name in self.table or name in self.env or name in _CONSTANTS

    def constant(self, node: Node) -> float | None:
        """The value of an expression, if it is one number whatever the data."""
        if any(name in self.table for name in node.names):
            return None
        with np.errstate(all="ignore"):
            value = self._evaluate(node)
        return float(value) if isinstance(value, float | bool) else None

    def check_known(self, node: Node) -> None:
        """Refuse names that stand for nothing, without reading any column."""
        for name in node.names:
            is_constant = node.kind != "name" and name in _CONSTANTS
            if not (name in self.table or name in self.env or is_constant):
                raise self._unknown(name)
        if node.kind == "call" and not (node.head in SPECIALS or node.head in self.env):
            self._function(node)

    def _evaluate(self, node: Node, as_typed: bool = False) -> Value:
        if node.kind == "constant":
            return node.value
        if node.kind == "name":
            return self._look_up(node, as_typed)
        if inner := [arg for arg in node.args if arg.calls("pspline")]:  # its penalty would be lost
            raise _misplaced(inner[0])
        if callable(own := self.env.get(node.head)):
            return self._call_own(own, node)
        function = self._function(node)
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
        if not self.memory.learning and node.key in self.memory.states:
            return self._recall(name, self.memory.states[node.key])
        if name in self.table:
            value: Value = self.table[name]
        elif name in self.env:
            value = self._read_own(self.env[name], name)
        elif name in _CONSTANTS:
            value = _CONSTANTS[name]
        else:
            raise self._unknown(name)
        if isinstance(value, Factor) and not as_typed:
            check_spelling(value, name)
        if self.memory.learning and isinstance(value, _COLUMNS):
            self.memory.states[node.key], self.columns[name] = _Column.of(value), value
        elif self.memory.learning:
            self.memory.states[node.key] = value
        return value

    def _recall(self, name: str, known: _Column | Value) -> Value:
        """In a prediction a name means what it did in the fit: a constant, or a kind of column."""
        if not isinstance(known, _Column):
            return known
        if name not in self.table:
            raise self._unknown(name)
        value = self.table[name]
        if known.kind in ("numbers", "logical"):
            if isinstance(value, Factor):
                value = value.numbers() if value.is_numbered else numbers_of(value, name, "The fit")
            if known.kind == "numbers":
                return value
        factor = as_labels(value, name)
        if known.kind == "logical":
            factor = replace(factor.conformed((0, 1), name), levels=known.levels)
        elif not self.memory.admits_new_levels:
            factor = factor.conformed(known.levels, name)
        return replace(factor, kind=known.kind)

    def _call_own(self, function: Callable[..., Any], node: Node) -> Value:
        values = [_exported(self._evaluate(arg)) for arg in node.args]
        args, options = _split_arguments(node, values, lambda label: label)
        result = function(*args, **options)
        if np.ndim(result) and len(result) == self.table.n_rows:
            return read_column(result, node.text)
        return self._read_own(result, node.text)

    def _read_own(self, value: Any, name: str) -> Value:
        """An array or Series as long as the data is a column; all else is constant."""
        if callable(value):
            raise FormulaError(f"{name} is a function; call it, as in {name}(x).")
        if getattr(value, "shape", None) == (self.table.n_rows,):
            return self.table.aligned(value, name)
        if isinstance(value, np.generic) or getattr(value, "ndim", 1) == 0:
            value = value.item()
        if isinstance(value, str | bool | None):
            return value
        if isinstance(value, Real | Decimal):
            return float(value)
        if isinstance(value, Collection) and not isinstance(value, Mapping):
            return tuple(self._read_own(item, name) for item in value)
        raise DataError(f"{name} must be numbers or text, not {type(value).__name__}.")

    def _unknown(self, name: str) -> FormulaError:
        columns = [str(column) for column in self.table.names]
        return FormulaError(
            f"The data have no column {name!r}.{nearest(name, columns)} "
            f"The columns are {listing(list(self.table.names), 12)}."
            + " Use reset_index() to make the index a column."
            * (name in self.table.index.names)
        )

    def _function(self, node: Node) -> Callable[..., Value]:
        name = node.head.removeprefix("np.").removeprefix("numpy.")
        if node.head == "frailty" or (node.head == "Censored" and self.memory.status != "limits"):
            raise FormulaError(f"This model cannot use {node.text}.")
        if name in FUNCTIONS and not node.head.endswith(".var"):  # NumPy's has another divisor
            return FUNCTIONS[name]
        if node.head in SPECIALS:
            raise _misplaced(node)
        if node.head == "~":
            raise FormulaError(f"In {node.text}: for logical not, write !.")
        raise FormulaError(
            f"Formulas have no function {node.head!r}.{nearest(node.head, FUNCTIONS)} "
            "Pass a function of your own in env=."
        )


def _misplaced(node: Node) -> FormulaError:
    return FormulaError(f"{node.text} must be a term of its own, not inside a call.")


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
