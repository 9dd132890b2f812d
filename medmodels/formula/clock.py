"""The functions of time in a formula's ``tt()`` terms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from medmodels.errors import DataError, FormulaError, listing
from medmodels.formula.call import Memory
from medmodels.formula.frame import Frame, numeric
from medmodels.formula.scope import Scope
from medmodels.formula.syntax import Node
from medmodels.formula.table import Table
from medmodels.numerics.arrays import Floats

_USAGE = (
    "Write a term as in tt(x, log(t)); or write tt(x), and give tt= a function of x and t, or a "
    "list with one for each such term."
)


def name_functions(frame: Frame) -> Mapping[str, Callable[..., Any]]:
    """Those in ``tt=`` by their terms, with "" for any term. So named, they outlast an update."""
    bare = [node.label for node in frame.terms.special("tt") if len(node.args) == 1]
    given = frame.options.get("tt")
    if callable(given) and bare:
        given = {"": given}
    elif isinstance(given, list | tuple) and len(given) == len(bare):
        given = dict(zip(bare, given, strict=True))
    if given is not None and not (
        isinstance(given, Mapping) and all(map(callable, given.values()))
    ):
        raise FormulaError(_USAGE)
    return given or {}


@dataclass(frozen=True)
class Clock:
    """The design's `columns` that change with time. The frame holds their values before that.

    Each has a rule: an expression in t that multiplies it, or the user's function of it and t.
    """

    columns: list[int]
    labels: list[str]
    rules: list[Node | Callable[..., Any]]
    env: Any
    memory: Memory

    @classmethod
    def read(cls, frame: Frame, event_times: Floats) -> Clock | None:
        """An expression learns what it needs, such as a mean, from the `event_times`."""
        blocks = [block for block in frame.design.blocks if block.variables[0].calls("tt")]
        functions = name_functions(frame)
        if not blocks:
            return None
        clock = cls([], [], [], frame.options["env"], Memory())
        for block in blocks:
            node = block.variables[0]
            rule = node.args[1] if node.args[1:] else functions.get(node.label, functions.get(""))
            if rule is None:
                raise FormulaError(_USAGE)
            if callable(rule) and len(frame.design.levels.get(node, ())) > 0:
                raise FormulaError(
                    f"A function in tt= needs numbers, and {node.args[0].text} is not one. Write "
                    f"tt(as.numeric(...)), or as in tt({node.args[0].text}, log(t))."
                )
            for column in range(block.columns.start, block.columns.stop):
                clock.columns.append(column)
                clock.labels.append(block.label)
                clock.rules.append(rule)
        clock._check(frame.x[:, clock.columns], event_times)
        clock.memory.learning = False
        return clock

    def values(self, x: Floats, times: Floats) -> Floats:
        """The columns, from arrays of their values (on the last axis) and times that broadcast."""
        shape = np.broadcast_shapes(x.shape[:-1], times.shape)
        found = np.empty((*shape, len(self.rules)))
        for j, rule in enumerate(self.rules):
            if isinstance(rule, Node):
                factors = self._factors(rule, times.ravel()).reshape(times.shape)
                np.multiply(x[..., j], factors, out=found[..., j])
            else:
                flat = (np.broadcast_to(values, shape).flatten() for values in (x[..., j], times))
                found[..., j] = self._call(j, *flat).reshape(shape)
        return found

    def _factors(self, rule: Node, times: Floats) -> Floats:
        value = Scope(Table({"t": times}), self.env, self.memory).column(rule)
        factors = numeric(value, rule.text, "The function of time in tt()")
        self._check_finite(rule.text, factors, times)
        return factors

    def _call(self, j: int, x: Floats, times: Floats) -> Floats:
        rule = self.rules[j]
        assert callable(rule)
        with np.errstate(all="ignore"):
            values = np.asarray(rule(x, times))
        if values.shape != x.shape or values.dtype.kind not in "fiub":
            raise DataError(
                f"The function for {self.labels[j]} must return one number for each x and t. For "
                "several columns, write several terms."
            )
        self._check_finite(self.labels[j], values, times)
        return values.astype(np.float64, copy=False)

    def _check(self, x: Floats, times: Floats) -> None:
        """A function is called on pieces of the risk sets, so it must not look at all of them."""
        for j, rule in enumerate(self.rules):
            if isinstance(rule, Node):
                if other := [n for n in rule.names if n not in ("t", "pi", *(self.env or ()))]:
                    raise FormulaError(
                        f"In {self.labels[j]}: the time is called t, not {other[0]}."
                    )
                self._factors(rule, times)
                continue
            spaced = (np.linspace(0, len(v) - 1, 3).astype(int) for v in (x, times))
            own = (np.sort(v)[at] for v, at in zip((x[:, j], times), spaced, strict=True))
            probe = np.reshape(np.meshgrid(*own), (2, -1))
            whole, part = (self._call(j, *probe[:, at].copy()) for at in (slice(None), [2, 6]))
            if not np.allclose(whole[[2, 6]], part, 1e-10, 0):
                raise DataError(
                    f"The function for {self.labels[j]} must treat each x and t by itself. Give it "
                    "any mean, rank or knots as constants."
                )

    @staticmethod
    def _check_finite(label: str, values: Floats, times: Floats) -> None:
        if not (is_finite := np.isfinite(values)).all():
            at = listing(np.unique(times[~is_finite]).tolist())
            raise DataError(f"{label} is infinite or undefined at t = {at}.")
