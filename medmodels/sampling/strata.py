"""What is known of everyone in a two-phase study: cells of discrete variables, and the rest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import Factor, Frame, Matrix, Phases, as_factor, as_labels, numeric
from medmodels.formula.factors import cross
from medmodels.formula.slips import check_is_labels
from medmodels.formula.values import Column
from medmodels.numerics.arrays import Floats, Indices, Mask, tally
from medmodels.sampling.law import Law

MAX_LEVELS = 200
_FEW = 5  # a number with no more distinct values is discrete
_SEVERAL = 20  # and with no more than these it may be
_LEAST_IN_CELL = 10  # validated subjects, for a cell that the design does not call for
# A sound study must not be refused, so these bars are high. The outcome's is the lower, since it is
# one test and forgetting the cut points is the likely slip.
_OUTCOME_BAR, _COVARIATE_BAR = 4.5, 5.5  # standard errors
_MANY = 15  # expected, of whom chance leaves none 3 times in ten million


@dataclass(frozen=True)
class Background:
    """Each row's cell, which `names` make up; and the `columns` that vary within cells."""

    cells: Factor
    names: list[str]
    columns: dict[str, Floats]
    continuous: list[str]  # the variables that those columns are made of

    @property
    def n_cells(self) -> int:
        return len(self.cells.levels)


def read_background(
    frame: Frame, phases: Phases, law: Law, intervals: Indices, counts: Floats
) -> Background:
    """Cells for the discrete auxiliaries and modifiers, and for more where they are well filled."""
    auxiliaries = frame.lists["auxiliary"]
    variables = {**auxiliaries, **phases.known}
    factors = {name: factor for name, v in variables.items() if (factor := _labels(v, name))}
    few = [
        n for n, f in factors.items() if isinstance(variables[n], Factor) or len(f.levels) <= _FEW
    ]
    needed = [name for name in few if name in auxiliaries or name in phases.modifiers]
    for names in dict.fromkeys(map(tuple, (factors, few, needed))):
        cells = _cross_cells({name: factors[name] for name in names}, len(counts))
        strata, size = (
            cells.codes * law.n_intervals + intervals,
            (len(cells.levels), law.n_intervals),
        )
        members, validated = (
            tally(strata, weights, size[0] * size[1]).reshape(size)
            for weights in (counts, counts * phases.validated)
        )
        enough = validated.sum(axis=1) >= np.minimum(members.sum(axis=1), _LEAST_IN_CELL)
        if enough.all() and (validated >= np.minimum(members, 2)).all():
            break
    if len(empty := np.argwhere((members > 0) & (validated == 0))):
        cell, interval = empty[0]
        parts = [law.describe(interval, frame.response_name)] * (law.n_intervals > 1)
        where = " and ".join(filter(None, [*parts, cells.labels[cell]]))
        raise DataError(
            f"Nobody is validated in the stratum with {where}, which has "
            f"{members[cell, interval]:.0f} subjects"
            f"{f' (nor in {len(empty) - 1} more)' * (len(empty) > 1)}. Merge it with another."
        )

    columns: dict[str, Floats] = {}
    for block in frame.design.blocks:
        if not phases.is_costly(*block.variables) and any(
            node.label not in names for node in block.variables
        ):
            columns |= zip(frame.design.names[block.columns], frame.x.T[block.columns], strict=True)
    for name in (*auxiliaries, *phases.known):
        if name not in names and (name in auxiliaries or name in phases.modifiers):
            columns |= _columns(variables[name], name)
    if frame.offset is not None:
        columns["the offset"] = frame.offset
    return Background(
        cells,
        list(names),
        columns,
        [n for n in variables if n not in names] + ["the offset"] * (frame.offset is not None),
    )


def read_levels(frame: Frame) -> Factor:
    """The combinations of the auxiliaries, all taken as discrete."""
    auxiliaries = frame.lists["auxiliary"]
    factors = {name: _as_discrete(value, name) for name, value in auxiliaries.items()}
    levels = _cross_cells(factors, frame.rows.n_used)
    if len(levels.levels) > min(MAX_LEVELS, max(frame.n_observations // 2, 1)):
        raise DataError(
            f"The auxiliary {listing(list(factors))} has {len(levels.levels):,} levels; the limit "
            f"is {MAX_LEVELS}, or half the rows. Give the groups that were sampled, as with cut()."
        )
    return levels


def _as_discrete(value: Column, name: str) -> Factor:
    if isinstance(value, Factor):
        check_is_labels(value, name)
    return as_factor(value, name).without_empty()


def _cross_cells(factors: Mapping[str, Factor], n_rows: int) -> Factor:
    """The combinations that occur, labelled as in "site = 2, sex = F"."""
    if not factors:
        return Factor(np.zeros(n_rows, dtype=np.intp), [""])
    return cross(
        list(factors.values()), lambda labels: ", ".join(map("{} = {}".format, factors, labels))
    )


def _labels(value: Column, name: str) -> Factor | None:
    if isinstance(value, Factor):
        return _as_discrete(value, name)
    if (
        not isinstance(value, np.ndarray)
        or len(np.unique(value[:: len(value) // 64 + 1])) > _SEVERAL
    ):
        return None
    factor = as_labels(value, name)
    return factor if len(factor.levels) <= _SEVERAL else None


def _columns(value: Column, name: str) -> dict[str, Floats]:
    if isinstance(value, Matrix):
        return {
            f"{name}[{label}]": c for label, c in zip(value.labels, value.values.T, strict=True)
        }
    return {name: numeric(value, name, "auxiliary=")}


def check_selection(
    columns: Mapping[str, Floats], strata: Indices, validated: Mask, counts: Floats, response: str
) -> None:
    """Refuse a study in which, within `strata`, who was validated depends on one of `columns`.

    That shows as a difference in mean or in spread, by a score test, or as an end of the range
    where many should have been validated and none was.
    """
    members = np.maximum(tally(strata, counts), 1e-300)

    def centred(values: Floats) -> Floats:
        return values - (tally(strata, counts * values) / members)[strata]

    rates = (tally(strata, counts * validated) / members)[strata]
    expected, surprise = counts * rates, counts * (validated - rates)
    variances = np.array([expected * (1 - rates), surprise * (validated - rates)])

    def matters(column: Floats, bar: float) -> bool:
        seen, values = column[validated], centred(column)
        if max(expected @ (column < seen.min()), expected @ (column > seen.max())) > _MANY:
            return True
        spread = np.sqrt(counts @ values**2 / counts.sum())
        if not spread > 1e-9 * np.abs(column).max():
            return False
        values = np.clip(values / spread, -3, 3)
        return any(
            (surprise @ feature) ** 2 > bar**2 * (variances @ feature**2).max() + 1e-9
            for feature in (centred(values), centred(np.abs(values)))
        )

    for name, column in columns.items():
        if not matters(column, _OUTCOME_BAR if name == response else _COVARIATE_BAR):
            continue
        mend = (
            "Give the cutpoints that were used to sample"
            if name == response
            else f"List the groups that were sampled in auxiliary=, as in cut({name}, breaks)"
        )
        raise DataError(
            f"Who was validated depends on {name}, beyond the strata that were declared, so the "
            f"estimates would be biased. {mend}."
        )
