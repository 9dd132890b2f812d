"""What is known of everyone in a two-phase study: cells of discrete variables, and the rest."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from medmodels.errors import DataError, listing
from medmodels.formula import Factor, Frame, Matrix, Phases, as_factor, as_labels, numeric
from medmodels.formula.factors import cross
from medmodels.formula.slips import check_is_labels
from medmodels.formula.values import Column
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.numerics.ranking import rank
from medmodels.sampling.law import Law

MAX_LEVELS = 200
_FEW = 5  # a number with no more distinct values is discrete
_SEVERAL = 20  # and with no more than these it may be
_LEAST_IN_CELL = 10  # validated subjects, for a cell that the design does not call for
_HEAVY = 5  # a kurtosis past which a variable's ranks may predict better than it does


@dataclass(frozen=True)
class Background:
    """Each row's cell, which `names` make up; and the `columns` that vary within cells."""

    cells: Factor
    names: list[str]
    columns: dict[str, Floats]
    continuous: list[str]  # the variables that those columns are made of

    def regressors(self, seen: Indices, counts: Floats) -> Floats:
        """The columns, kept within their range in the rows `seen`, lest a trend be extrapolated.

        A variable with a long tail also gives its normal scores.
        """
        found = []
        for name, column in self.columns.items():
            values = column.clip(column[seen].min(), column[seen].max())
            values -= np.average(values, weights=counts)
            found.append(values)
            is_heavy = counts.sum() * (counts @ values**4) > _HEAVY * (counts @ values**2) ** 2
            if is_heavy and name in self.continuous:
                ranks = rank(values)[0]
                tied = tally(ranks, counts)
                found.append(ndtri((tied.cumsum() - tied / 2) / tied.sum())[ranks])
        return np.column_stack(found)


def read_background(
    frame: Frame, phases: Phases, law: Law, intervals: Indices, counts: Floats
) -> Background:
    """Cells for the discrete auxiliaries and modifiers, and for more where they are well filled."""
    auxiliaries = frame.lists["auxiliary"]
    variables = {**auxiliaries, **phases.known}
    factors = {name: factor for name, v in variables.items() if (factor := _labels(v, name))}
    few = [n for n in factors if isinstance(variables[n], Factor) or len(factors[n].levels) <= _FEW]
    needed = [name for name in few if name in auxiliaries or name in phases.modifiers]
    for names in dict.fromkeys(map(tuple, (factors, few, needed))):
        cells = _cross_cells({name: factors[name] for name in names}, len(counts))
        members = cross_count(cells, law, intervals, counts)
        validated = cross_count(cells, law, intervals, counts * phases.validated)
        enough = validated.sum(axis=1) >= np.minimum(members.sum(axis=1), _LEAST_IN_CELL)
        if enough.all() and (validated >= np.minimum(members, 2)).all():
            break
    if len(empty := np.argwhere((members > 0) & (validated == 0))):
        cell, interval = empty[0]
        parts = [law.describe(int(interval), frame.response_name)] * (law.n_intervals > 1)
        where = " and ".join(filter(None, [*parts, cells.labels[cell]]))
        raise DataError(
            f"Nobody is validated in the stratum with {where}, which has "
            f"{members[cell, interval]:.0f} subjects"
            f"{f' (nor in {len(empty) - 1} more)' * (len(empty) > 1)}. Merge it with another."
        )

    continuous, design = [name for name in variables if name not in names], frame.design
    varying = np.zeros(len(design.names), dtype=bool)
    for block in design.blocks:
        varying[block.columns] = any(node.label in continuous for node in block.variables)
    # A penalty would keep a curve from absorbing the noise of a trend in all its columns.
    varying &= ~(phases.columns(design) | frame.penalised)
    columns = {design.names[j]: frame.x[:, j] for j in np.flatnonzero(varying)}
    for name in continuous:
        if name in auxiliaries or name in phases.modifiers:
            columns |= _columns(variables[name], name)
    if frame.offset is not None:
        columns["the offset"] = frame.offset
        continuous.append("the offset")
    return Background(cells, list(names), columns, continuous)


def cross_count(cells: Factor, law: Law, intervals: Indices, counts: Floats) -> Floats:
    """The subjects in each cell and interval."""
    size = len(cells.levels) * law.n_intervals
    return tally(cells.codes * law.n_intervals + intervals, counts, size).reshape(
        len(cells.levels), -1
    )


def auxiliary_columns(frame: Frame, rows: Indices | slice) -> dict[str, Floats]:
    """Each auxiliary in some rows: its levels' indicators, or else itself and its ranks."""
    columns = {}
    for name, value in frame.lists["auxiliary"].items():
        if factor := _labels(value, name):
            columns[name] = 1.0 * (factor.codes[rows][:, None] == np.arange(len(factor.levels)))
        else:
            own = [column[rows] for column in _columns(value, name).values()]
            columns[name] = np.column_stack([*own, *(rank(column)[0] for column in own)])
    return columns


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
        list(factors.values()),
        lambda labels: ", ".join(map("{} = {}".format, factors, labels, strict=True)),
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
