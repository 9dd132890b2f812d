"""New rows, put through a fitted model's terms with everything that they learned."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError
from medmodels.formula.call import Memory
from medmodels.formula.design import Design
from medmodels.formula.frame import Frame, read_offset
from medmodels.formula.groups import join_strata, read_groups
from medmodels.formula.mask import RowMask
from medmodels.formula.prebuilt import as_new_data
from medmodels.formula.scope import Scope
from medmodels.formula.syntax import Node
from medmodels.formula.table import Table
from medmodels.formula.values import Column, Factor, take
from medmodels.numerics.arrays import Floats, Indices

BAND = ["fit", "se", "lower", "upper"]


def headings(*names: str) -> pd.Index[Any]:
    """Fixed names of columns. Making an index of text takes longer than a small result does."""
    index: pd.Index[Any] = _headings(names).view()
    return index


@cache
def _headings(names: tuple[str, ...]) -> pd.Index[Any]:
    return pd.Index(names)


@dataclass(frozen=True)
class NewRows:
    """The complete rows of the data to predict for, and where they stand among all of them."""

    index: pd.Index[Any]
    positions: Indices | None
    x: Floats
    offset: Floats | None
    strata: Indices | None
    response: Column | None
    random: list[Floats]  # the columns of each random term
    groups: list[Factor]  # and its labels
    roles: Mapping[str, Column] = field(default_factory=dict)
    subject: Factor | None = None
    sides: Mapping[str, Floats] = field(default_factory=dict)

    def spread(self, values: Floats) -> Floats:
        """Values for the complete rows, with NaN in the others."""
        if self.positions is None:
            return values
        full = np.full((len(self.index), *values.shape[1:]), np.nan)
        full[self.positions] = values
        return full

    def series(self, values: Floats) -> pd.Series[float]:
        return pd.Series(self.spread(values), self.index, copy=False)

    def band(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(self.spread(values), self.index, headings(*BAND), copy=False)


def new_rows(
    frame: Frame,
    data: Any,
    *,
    with_response: bool = False,
    with_strata: bool = True,
    with_random: bool = False,
    with_groups: bool = False,
    with_roles: bool = False,
    zeroed: Collection[str] = (),
    among: Indices | None = None,
    extra: Mapping[str, str] | None = None,
) -> NewRows:
    """The rows of `data`, or the fit's own if it is None. Only the parts asked for are needed.

    With `zeroed` columns, the rows are those `among` the data, whether complete or not. `extra`
    roles are read from their expressions.
    """
    if data is None:
        strata = frame.strata.factor.codes if frame.strata else None
        random, groups = [t.x for t in frame.random], [t.groups.factor for t in frame.random]
        own = frame.x, frame.offset, strata, frame.response, random, groups
        sides = {name: side.x for name, side in frame.sides.items()}
        return NewRows(frame.rows.labels, None, *own, sides=sides)
    wanted = frame.roles if with_roles else {}
    for name in ("offset", *wanted):
        if not isinstance(frame.options.get(name), str | None):
            raise DataError(
                f"The {name} was given as a vector, so it is unknown for new rows. Refit with the "
                f"{name} as a column name or an expression."
            )
    if any(block.prebuilt for block in frame.design.blocks):
        data = as_new_data(frame.design, data)
    table = Table(_with_rows(data))
    table.set_to_zero(zeroed)
    mask = RowMask(Scope(table, frame.options["env"], frame.memory))
    designs = [frame.design, *(term.design for term in frame.random if with_random)]
    designs += [side.design for side in frame.sides.values()]
    stratifying = frame.terms.special("strata") if with_strata else []
    nodes = [*(node for design in designs for node in design.variables), *stratifying]
    variables = {node: mask.read(node) for node in dict.fromkeys(nodes)}
    mask.scope.memory = replace(frame.memory, admits_new_levels=True)
    groups = [read_groups(mask, *term.nodes) for term in frame.random if with_groups]
    named = [*(node.args[0] for node in frame.terms.special("cluster")), frame.formula.subject]
    subject = read_groups(mask, named[0]) if with_roles and named[0] else None
    roles = {name: mask.read_option(frame.options[name], name) for name in wanted}
    mask.scope.memory = Memory()
    roles |= {name: mask.read_option(text, name) for name, text in (extra or {}).items()}
    mask.scope.memory = frame.memory
    offset = read_offset(mask, frame.terms, frame.options.get("offset"))
    response = (
        mask.read(frame.formula.response) if with_response and frame.formula.response else None
    )
    positions = among if zeroed else mask.complete_rows()

    def used(value: Any) -> Any:
        return value if value is None or positions is None else take(value, positions)

    def conformed(design: Design, nodes: list[Node]) -> dict[Node, Any]:
        return {node: design.conform(node, used(variables[node])) for node in nodes}

    n_rows = table.n_rows if positions is None else len(positions)
    x, *random = (design.fill(conformed(design, design.variables), n_rows) for design in designs)
    sides = {name: random.pop() for name in reversed(list(frame.sides))}
    strata = None
    if frame.strata and stratifying:
        found = join_strata(frame.terms, conformed(frame.design, stratifying))
        assert found
        strata = found.factor.conformed(frame.strata.factor.labels, found.name).codes
    groups = [used(labels) for labels in groups]
    parts = used(offset), strata, used(response), random, groups
    roles = {name: used(value) for name, value in roles.items()}
    return NewRows(table.index, positions, x, *parts, roles, used(subject), sides)


def _with_rows(data: Any) -> Any:
    """In a dict of new data, one value stands for a whole column."""
    if not isinstance(data, Mapping) or not any(map(np.isscalar, data.values())):
        return data
    n = max((len(values) for values in data.values() if np.ndim(values)), default=1)
    return {name: [value] * n if np.isscalar(value) else value for name, value in data.items()}


def names_strata(frame: Frame, data: Any) -> bool:
    """Whether new data have any of the columns of the strata."""
    table = Table(_with_rows(data))
    return any(name in table for node in frame.terms.special("strata") for name in node.names)
