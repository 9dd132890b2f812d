"""A frame's random terms, gathered by grouping factor and put in the form that solvers take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from medmodels.errors import DataError, FormulaError, listing
from medmodels.formula.frame import Frame
from medmodels.formula.groups import Groups, RandomTerm
from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.basis import orthonormal_matrix
from medmodels.numerics.effects import Grouping, Structure, lies_within

MAX_EFFECTS = 50  # of one grouping factor
_MAX_REPEATED = 50_000_000


@dataclass(frozen=True)
class Factorwise:
    """What the user calls one of a structure's groupings.

    Attributes
    ----------
    terms
        The numbers of its random terms in the frame.
    first_copies
        For each of the user's groups, the first of the solver's groups that repeat it.
    """

    groups: Groups
    names: list[str]
    terms: list[int]
    first_copies: Indices

    def columns(self, matrices: Sequence[Floats]) -> Floats:
        """Its columns, out of a matrix for each random term."""
        return np.hstack([matrices[term] for term in self.terms])


@dataclass(frozen=True)
class Effects:
    """The solver's rows, which repeat the frame's by their frequency, and their structure.

    `factors` go with the structure's groupings. `rows` are sorted by the first of them.
    """

    rows: Indices
    structure: Structure
    factors: list[Factorwise]

    @property
    def as_written(self) -> list[int]:
        """The factors in the order of the formula."""
        return sorted(range(len(self.factors)), key=lambda f: self.factors[f].terms[0])

    def check_apart_from(self, x: Floats) -> None:
        """Refuse an effect that the orthonormal fixed columns `x` already give to every group."""
        for factor, grouping in zip(self.factors, self.structure.groupings, strict=True):
            if grouping.n_levels <= x.shape[1]:
                draws = np.random.default_rng(0).normal(size=grouping.n_levels)
                columns = grouping.z * draws[grouping.codes, None]
                explained = ((x.T @ columns) ** 2).sum(axis=0) / len(x)
                for j in np.flatnonzero(explained > (1 - 1e-9) * (columns**2).sum(axis=0)):
                    raise DataError(
                        f"The fixed effects already give each {factor.groups.name} its own "
                        f"{factor.names[j]}, so it cannot also be random. Keep one of the two."
                    )


def read_effects(frame: Frame, kept: Indices | None = None) -> Effects:
    """Lay out the random effects of the frame's rows, or of those `kept`."""
    gathered: dict[frozenset[object], list[int]] = {}
    for number, term in enumerate(frame.random):
        gathered.setdefault(frozenset(term.nodes), []).append(number)
    numbers = sorted(gathered.values(), key=lambda terms: -len(frame.random[terms[0]].groups))
    all_groups = [frame.random[terms[0]].groups for terms in numbers]
    _check_groups(frame, all_groups)

    rows, copies = _repeat(frame, kept)
    factors, levels, codes = [], [], []
    for terms, groups in zip(numbers, all_groups, strict=True):
        names = [name for term in terms for name in frame.random[term].design.names]
        own, first = groups.factor.codes, np.arange(len(groups) + 1)
        if rows is not None:
            own = own[rows]
        if (counts := frame.subject_counts(groups)) is not None:
            first[1:] = counts.cumsum()
            own = first[own] + copies
        factors.append(Factorwise(groups, names, terms, first[:-1]))
        levels.append(int(first[-1]))
        codes.append(own)
    order, _ = group_order(codes[0], levels[0])
    rows = order if rows is None else rows[order]

    groupings = [
        _grouping([frame.random[term] for term in factor.terms], rows, own.take(order), n_levels)
        for factor, own, n_levels in zip(factors, codes, levels, strict=True)
    ]
    structure, places = Structure.of(groupings)
    return Effects(rows, structure, [factors[place] for place in places])


def _repeat(frame: Frame, kept: Indices | None) -> tuple[Indices | None, Indices | int]:
    """The rows, each as often as it occurs, and which copy each is."""
    if frame.counts is None:
        return kept, 0
    if frame.n_observations > _MAX_REPEATED:
        raise DataError(f"freq_weights may stand for {_MAX_REPEATED:,} rows in a mixed model.")
    rows = np.arange(len(frame.counts)) if kept is None else kept
    counts = frame.counts[rows].astype(np.intp)
    return rows.repeat(counts), np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


def _check_groups(frame: Frame, all_groups: list[Groups]) -> None:
    for number, groups in enumerate(all_groups):
        if frame.count_subjects(groups) < 2:
            raise DataError(f"All rows have the same {groups.name}, so it has no variance.")
        for other in all_groups[:number]:
            is_nested = lies_within(other.factor.codes, len(other), groups.factor.codes)
            if is_nested and len(other) == len(groups):
                shared = [_names(frame, g) for g in (groups, other)]
                if shared[0] & shared[1]:
                    raise DataError(
                        f"{other.name} and {groups.name} make the same groups, so their variances "
                        "cannot be told apart. Keep one of them."
                    )
            if frame.counts is not None and groups is all_groups[-1] and not is_nested:
                raise DataError(
                    f"freq_weights repeats whole subjects, but {other.name} and {groups.name} are "
                    "crossed, so there are none. Repeat the rows themselves instead."
                )


def _names(frame: Frame, groups: Groups) -> set[str]:
    return {name for term in frame.random if term.groups is groups for name in term.design.names}


def _grouping(terms: list[RandomTerm], rows: Indices, codes: Indices, n_levels: int) -> Grouping:
    name = terms[0].groups.name
    names = [name for term in terms for name in term.design.names]
    if not 0 < len(names) <= MAX_EFFECTS:
        raise FormulaError(f"{name} may have 1 to {MAX_EFFECTS} random effects, not {len(names)}.")
    if twice := [effect for effect in dict.fromkeys(names) if names.count(effect) > 1]:
        raise FormulaError(
            f"{name} has the random effect {listing(twice)} twice. For a slope alone, write "
            f"(0 + x | {name})."
        )
    blocks: list[range] = []
    parts, transform = [], np.zeros((len(names), len(names)))
    for term in terms:
        width = term.x.shape[1]
        # Correlated effects can be mixed freely. The others can only be scaled.
        for columns in (
            [range(width)] if term.correlated else [range(j, j + 1) for j in range(width)]
        ):
            x = term.x[:, columns.start : columns.stop]
            z, basis = orthonormal_matrix(x, rows, term.design.intercept and not columns.start)
            if basis.rank < len(columns):
                lost = [term.design.names[j] for j in np.array(columns)[basis.aliased]]
                raise DataError(
                    f"The random effect {listing(lost)} of {name} is zero or collinear with its "
                    "others, in the rows that are complete and not separated. Take it out."
                )
            start = blocks[-1].stop if blocks else 0
            block = slice(start, start + len(columns))
            transform[block, block] = basis.transform
            blocks.append(range(block.start, block.stop))
            parts.append(z)
    return Grouping(
        codes, n_levels, parts[0] if len(parts) == 1 else np.hstack(parts), transform, blocks
    )
