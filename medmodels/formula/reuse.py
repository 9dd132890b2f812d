"""A scope that evaluates each column once, for all the refits that follow a `Precedent`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from medmodels.formula.call import PRECEDENT, Memory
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


class _ReusingScope(Scope):
    known: dict[Node, _Evaluated]

    def column(self, node: Node) -> Column:
        if any(name in self.env for name in node.names):  # where drawn responses are passed
            return super().column(node)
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
    if (earlier := PRECEDENT.get()) is None or earlier.data is not data:
        return Scope(table, env, memory)
    scope = _ReusingScope(table, env, memory)
    scope.known = earlier.evaluated.setdefault(grammar, {})
    return scope
