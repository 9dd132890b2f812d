"""The caller's columns behind a design. A fit keeps them, since the caller may change the data."""

from collections.abc import Iterable, Mapping

from medmodels.formula.design import Design
from medmodels.formula.mask import Rows
from medmodels.formula.syntax import Node
from medmodels.formula.terms import Terms
from medmodels.formula.values import Column, take


def names_in(design: Design, terms: Terms) -> Iterable[str]:
    nodes = *design.variables, *terms.special("offset")
    return dict.fromkeys(name for node in nodes for name in node.names)


def plain_columns(design: Design) -> dict[str, int]:
    """Where the design holds a column of the caller's just as it is."""
    return {
        block.label: block.columns.start
        for block in design.blocks
        if block.variables[0].head == block.label and block.codings[0].suffixes == [""]
    }


def keep_sources(
    design: Design,
    terms: Terms,
    values: Mapping[Node, Column],
    columns: Mapping[str, Column],
    rows: Rows,
) -> dict[str, Column]:
    if len(plain := plain_columns(design)) == len(design.blocks) and not terms.specials:
        return {}
    factors = {
        node.head: v for node, v in values.items() if node in design.levels and not node.args
    }
    return {
        name: factors.get(name) or take(columns[name], rows.positions)
        for name in names_in(design, terms)
        if name in columns and name not in plain
    }
