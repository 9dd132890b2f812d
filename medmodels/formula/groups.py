"""Labels that gather rows: subjects, strata, and the groups of random effects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from medmodels.errors import FormulaError
from medmodels.formula.design import Design
from medmodels.formula.factors import cross
from medmodels.formula.mask import RowMask
from medmodels.formula.syntax import Node
from medmodels.formula.terms import Terms
from medmodels.formula.values import Factor, as_labels
from medmodels.numerics.arrays import Floats


@dataclass(frozen=True)
class Groups:
    """Labels that gather rows, and what the user called them."""

    name: str
    factor: Factor

    def __len__(self) -> int:
        return len(self.factor.levels)


@dataclass(frozen=True)
class RandomTerm:
    """The columns `x` of `design`, with an effect for each group. `nodes` make up the groups."""

    nodes: tuple[Node, ...]
    groups: Groups
    design: Design
    x: Floats
    correlated: bool


def read_groups(mask: RowMask, *nodes: Node) -> Factor:
    """The labels that one expression gives, or the combinations that several do."""
    if len(nodes) > 1:
        return cross([read_groups(mask, node) for node in nodes], ":".join)
    (node,) = nodes
    if node.calls("(", ":"):
        return read_groups(mask, *node.args)
    if node.calls("+", "*", "/", "^") or node.kind == "constant":
        raise FormulaError(
            f"The subject is one column, or a:b for the combinations of two, not {node.text}. "
            "The bar comes after all the terms."
        )
    return as_labels(mask.read(node), node.text)


def join_strata(terms: Terms, values: Mapping[Node, Any]) -> Groups | None:
    """The combinations of all ``strata()`` terms."""
    nodes = terms.special("strata")
    if not nodes:
        return None
    factors = [values[node] for node in nodes]
    name = ", ".join(arg.label for node in nodes for arg in node.args)
    return Groups(name, factors[0] if len(nodes) == 1 else cross(factors, ", ".join))
