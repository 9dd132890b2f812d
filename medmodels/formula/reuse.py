"""Columns that are evaluated once for many refits, which differ only in their frequencies."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple

from medmodels.formula.call import Memory
from medmodels.formula.grammar import Grammar
from medmodels.formula.scope import Scope
from medmodels.formula.syntax import Node
from medmodels.formula.table import Table
from medmodels.formula.values import Column


class _Evaluated(NamedTuple):
    """A value, and what evaluating it left in the memory and in the scope."""

    value: Column
    states: dict[str, Any]
    columns: dict[str, Column]


class Reuse:
    """For fits to one `data` and `env` within `as_learned`, where no term learns from the rows."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self.known: dict[Grammar, dict[Node, _Evaluated]] = {}

    def active(self) -> AbstractContextManager[object]:
        return _ACTIVE.set(self)


_ACTIVE: ContextVar[Reuse | None] = ContextVar("reuse", default=None)


class _ReusingScope(Scope):
    known: dict[Node, _Evaluated]

    def column(self, node: Node) -> Column:
        states = self.memory.states
        if node not in self.known:
            self.known[node] = _Evaluated(
                super().column(node),
                {inner.key: states[inner.key] for inner in node.walk() if inner.key in states},
                {name: self.columns[name] for name in node.names if name in self.columns},
            )
        found = self.known[node]
        states |= found.states
        self.columns |= found.columns
        return found.value


def scope_of_fit(
    grammar: Grammar, data: Any, table: Table, env: Mapping[str, Any] | None, memory: Memory
) -> Scope:
    if (reuse := _ACTIVE.get()) is None or reuse.data is not data:
        return Scope(table, env, memory)
    scope = _ReusingScope(table, env, memory)
    scope.known = reuse.known.setdefault(grammar, {})
    return scope
