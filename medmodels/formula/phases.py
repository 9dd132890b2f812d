"""Two-phase data: costly columns that only some rows have, and the variables that all rows have."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, FormulaError, listing
from medmodels.formula.design import Design
from medmodels.formula.mask import RowMask
from medmodels.formula.syntax import Node, name_node
from medmodels.formula.terms import Formula, Terms
from medmodels.formula.values import Column, missing_rows, take
from medmodels.numerics.arrays import Indices, Mask


@dataclass(frozen=True)
class Phases:
    """Which rows and variables belong to the second phase.

    Attributes
    ----------
    names
        The costly columns of the data.
    validated, incomplete
        The rows that have all of them, and those that have only some.
    known
        The model's other variables, and the other columns that its costly variables are made from.
    modifiers
        Those of `known` that share a term with a costly column.
    """

    names: tuple[str, ...]
    validated: Mask
    incomplete: Mask
    known: dict[str, Column]
    modifiers: frozenset[str]

    def is_costly(self, *nodes: Node) -> bool:
        return any(name in self.names for node in nodes for name in node.names)

    def columns(self, design: Design) -> Mask:
        """Which columns of the design need a costly one of the data."""
        costly = np.zeros(len(design.names), dtype=bool)
        for block in design.blocks:
            costly[block.columns] = self.is_costly(*block.variables)
        return costly

    def take(self, rows: Indices | None) -> Phases:
        return replace(
            self,
            validated=take(self.validated, rows),
            incomplete=take(self.incomplete, rows),
            known={label: take(value, rows) for label, value in self.known.items()},
        )


def read_phases(mask: RowMask, formula: Formula, terms: Terms, option: Any) -> Phases:
    """Read the costly columns, and tell `mask` that a row may lack them."""
    names = [option] if isinstance(option, str) else option
    if not (isinstance(names, list | tuple) and names and all(type(n) is str for n in names)):
        raise DataError(f"phase2 must be the name of a column, or a list of names, not {option!r}.")
    lacking = [missing_rows(mask.scope.column(name_node(name))) for name in names]
    unvalidated, bare = np.logical_or.reduce(lacking), np.logical_and.reduce(lacking)
    phases = Phases(tuple(names), ~unvalidated, unvalidated & ~bare, {}, frozenset())
    for node in (formula.response, *terms.special("offset")):
        if node and phases.is_costly(node):
            raise FormulaError(f"{node.text} must be known for everyone, so it cannot be phase2.")

    modifiers = []
    for product in terms.products:
        for node in product if phases.is_costly(*product) else ():
            inner = [name_node(n) for n in node.names if n in mask.table and n not in names]
            modifiers += inner if phases.is_costly(node) else [node]
    mask.excused = {node: unvalidated for node in terms.variables if phases.is_costly(node)}
    cheap = [node for node in terms.variables if node not in mask.excused]
    known = {node.label: mask.read(node) for node in (*cheap, *modifiers)}
    return replace(phases, known=known, modifiers=frozenset(node.label for node in modifiers))


def check_phases(phases: Phases, mask: RowMask, response: Column) -> None:
    """Refuse a costly column that was not named as one: dropping its gaps would bias the fit."""
    selected = ~missing_rows(response) & (True if mask.selected is None else mask.selected)
    for name in phases.names:
        if name in mask.missing:
            raise DataError(f"{name} is in phase2, so it cannot have another role as well.")
    rows, others = phases.validated & selected, ~phases.validated & selected
    if not rows.any():
        raise DataError(f"Nobody is validated: every row lacks one of {listing(phases.names)}.")
    if mask.selected is not None and not others.any() and not phases.validated.all():
        raise DataError(
            "subset leaves only validated rows, whose ordinary fit is biased if they were sampled "
            f"on the outcome. It must not rest on {listing(phases.names)}, or on who was sampled. "
            "For a group in which everyone was to be validated, use glm."
        )
    for name, gaps in mask.missing.items():
        if others.sum() > 10 and gaps[others].mean() > 0.5 > gaps[rows].mean():
            raise DataError(
                f"{name} is missing in {gaps[others].sum()} of the {others.sum()} rows that are "
                "not validated, which would be dropped. If it was measured in the second phase, "
                "add it to phase2."
            )
