"""What a formula function is given beside its arguments: checks, and a memory for prediction."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field, is_dataclass
from typing import Any, Literal

import numpy as np

from medmodels.errors import DataError, FormulaError, listing
from medmodels.formula.slips import check_is_labels
from medmodels.formula.syntax import Node
from medmodels.formula.values import Factor, Matrix, Value
from medmodels.numerics.arrays import Floats

Status = Literal["event", "counts", "causes", "either", "intervals", "limits"]

MAX_SIZE = 1_000  # of a degree, a number of knots or breaks, or a range such as 1:10
_MAX_REPEATED = 100_000_000


@dataclass
class Memory:
    """What the terms learned from the data. It is written in a fit and read in a prediction."""

    states: dict[str, Any] = field(default_factory=dict)
    learning: bool = True
    admits_new_levels: bool = False  # as the groups of a random effect do, in a prediction
    counts: Floats | None = None  # frequency weights, which terms learn from as repeated rows
    status: Status = "event"
    has_baseline: bool = False
    censored: object = None  # the user's label for no event

    def differences(self, other: Memory, nodes: Iterable[Node | None]) -> list[Node]:
        """The calls within `nodes` that learned something else in the other."""
        found = (inner for node in nodes if node for inner in node.walk() if inner.kind == "call")
        return [k for k in found if not _same(self.states.get(k.key), other.states.get(k.key))]


@dataclass(frozen=True)
class Precedent:
    """An earlier fit, whose `states` the terms of refits take, so that coefficients mean the same.

    A column of its `data` is then the same in each of them, and is `evaluated` only once.
    """

    states: dict[str, Any]
    data: Any
    evaluated: dict[Any, Any] = field(default_factory=dict)


PRECEDENT: ContextVar[Precedent | None] = ContextVar("precedent", default=None)


def _same(first: Any, second: Any) -> bool:
    if is_dataclass(first) and is_dataclass(second):
        first, second = vars(first), vars(second)
    if isinstance(first, dict) and isinstance(second, dict):
        first, second = list(first.items()), list(second.items())
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        return len(first) == len(second) and all(map(_same, first, second, strict=True))
    return bool(np.array_equal(first, second))


@dataclass
class Call:
    """One call in an expression. `sources` has the text of each argument, under its id."""

    node: Node
    memory: Memory
    sources: dict[int, str]

    def error(self, problem: str) -> FormulaError:
        return FormulaError(f"In {self.node.text[:200]}: {problem}.")

    def source(self, value: Value) -> str:
        return self.sources.get(id(value), self.node.text)

    def learn[T](self, compute: Callable[[], T]) -> T:
        """Compute a state from the data in a fit; return the same one in every prediction."""
        if self.memory.learning:
            key, learned = self.node.key, earlier.states if (earlier := PRECEDENT.get()) else {}
            self.memory.states[key] = learned[key] if key in learned else compute()
        state: T = self.memory.states[self.node.key]
        return state

    def sample(self, values: Floats) -> Floats:
        """The values to learn from: the finite ones, each as often as its row occurs."""
        usable = np.isfinite(values)
        if (counts := self.memory.counts) is not None:
            counts = np.where(usable & np.isfinite(counts) & (counts > 0), counts, 0)
            if counts.sum() > _MAX_REPEATED:
                raise DataError(
                    f"{self.node.text} cannot learn from over {_MAX_REPEATED:,} repeated rows."
                )
            values = np.repeat(values, counts.astype(np.intp))
        elif not usable.all():
            values = values[usable]
        if not len(values):
            raise DataError(f"{self.node.text} has no finite values to work on.")
        return values

    def column(self, value: Value) -> Floats:
        """A numeric column. True and false count as 1 and 0."""
        if isinstance(value, Matrix) and len(value.labels) == 1:
            return value.values[:, 0]
        if isinstance(value, np.ndarray | Factor):
            return numbers_of(value, self.source(value), self.node.text)
        raise self.error(f"{self.source(value)} must be one numeric column")

    def numbers(self, value: Value, what: str) -> Floats:
        """One constant or several."""
        items = value if isinstance(value, tuple) else (value,)
        if not all(isinstance(item, int | float) for item in items):
            raise self.error(f"{what} must be numbers")
        return np.array(items, dtype=np.float64)

    def number(self, value: Value, what: str) -> float:
        if not isinstance(value, int | float) or not np.isfinite(value):
            raise self.error(f"{what} must be one number")
        return float(value)

    def count(self, value: Value, what: str, least: int = 1) -> int:
        number = self.number(value, what)
        if not number.is_integer() or not least <= number <= MAX_SIZE:
            raise self.error(f"{what} must be a whole number from {least} to {MAX_SIZE:,}")
        return int(number)

    def flag(self, value: Value, what: str) -> bool:
        if not isinstance(value, bool):
            raise self.error(f"{what} must be TRUE or FALSE")
        return value


def numbers_of(value: Floats | Factor, name: str, use: str) -> Floats:
    """A column as numbers, for `use`. True and false count as 1 and 0; other labels are refused."""
    if isinstance(value, np.ndarray):
        return value
    if value.kind == "logical" or not value.levels:
        return np.where(value.codes < 0, np.nan, value.codes)
    check_is_labels(value, name)
    raise DataError(f"{use} needs numbers, but {name} holds labels ({listing(value.labels, 3)}).")
