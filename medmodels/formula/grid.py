"""The reference grid of a fit, and the mean rows of its design (Searle et al., 1980)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, as_names, listing, nearest
from medmodels.formula.design import check_size
from medmodels.formula.factors import TAKE_AS_TYPED, cross
from medmodels.formula.frame import Frame, read_offset
from medmodels.formula.mask import RowMask
from medmodels.formula.scope import Scope
from medmodels.formula.syntax import Node
from medmodels.formula.table import Table
from medmodels.formula.values import Factor, Matrix, as_factor, as_labels, as_whole, take
from medmodels.numerics._scan import all_among
from medmodels.numerics.arrays import Floats, Indices, as_numbers, tally

MAX_MEANS = 5_000
_MAKE_LEVELS = (*TAKE_AS_TYPED, "relevel", "interaction", "strata")


@dataclass(frozen=True)
class Axis:
    """The `values` that one column takes in the grid, and their `labels`.

    `codes` give each row of the data its place among them, or -1. A covariate has none.
    """

    values: Floats | Factor
    labels: Sequence[Any]
    codes: Indices | None = None

    def __len__(self) -> int:
        return len(self.labels)


class Grid:
    """Every level of each factor, with each covariate at its mean, unless `at` says otherwise.

    Several frames, of imputed data, count as one.
    """

    def __init__(self, frames: Sequence[Frame], at: Mapping[str, Any]) -> None:
        self.frames, self.frame = frames, frames[0]
        self.counts = self._joined("counts")
        self.axes = {name: self._axis(name) for name in self.frame.source_names}
        for given, values in at.items():
            name = self.name(given)
            self.axes[name] = self._chosen(name, values)

    def name(self, given: Any) -> str:
        """A column's, from itself or from a term such as ``factor(race)``."""
        if isinstance(given, str) and given not in self.axes:
            block = self.frame.design.find_term(given)
            names = [name for node in block.variables for name in node.names] if block else []
            names = [name for name in names if name in self.axes]
            given = names[0] if len(names) == 1 else given
        if not isinstance(given, str) or given not in self.axes:
            raise DataError(
                f"The model's terms use no column {given!r}.{nearest(given, self.axes)} "
                f"They use {listing(list(self.axes), 12) or 'none'}."
            )
        return given

    def means(self, kept: Sequence[str], proportional: bool) -> tuple[Floats, Floats]:
        """The design and the offset, for each combination of `kept` with the last changing fastest.

        Each term is averaged over its own columns alone, so the whole grid is never made.
        """
        design, sizes = self.frame.design, [len(self.axes[name]) for name in kept]
        if (n := math.prod(sizes)) > MAX_MEANS:
            raise DataError(f"That is {n:,} means, past the limit of {MAX_MEANS:,}.")
        width = len(design.names)
        terms: list[tuple[Sequence[Node], Sequence[int]]]
        terms = [(block.variables, range(width)[block.columns]) for block in design.blocks]
        terms += [((), range(design.intercept)), (self.frame.terms.special("offset"), [width])]
        parts: dict[tuple[str, ...], list[int]] = {}
        for nodes, columns in terms:
            used = {name for node in nodes for name in node.names}.difference(kept)
            others = tuple(
                name for name, axis in self.axes.items() if name in used and axis.labels[1:]
            )
            parts.setdefault(others, []).extend(columns)
        shapes = [[*sizes, *(len(self.axes[name]) for name in others)] for others in parts]
        bounds = np.cumsum([0, *map(math.prod, shapes)])
        check_size("the reference grid", width, int(bounds[-1]))
        places = {name: np.zeros(bounds[-1], dtype=np.intp) for name in self.axes}
        for others, shape, start in zip(parts, shapes, bounds, strict=False):
            for name, own in zip((*kept, *others), np.indices(shape), strict=True):
                places[name][start : start + own.size] = own.ravel()
        values = {name: take(axis.values, places[name]) for name, axis in self.axes.items()}
        rows, means = self._rows(values, int(bounds[-1])), np.empty((n, width + 1))
        for (others, columns), own in zip(parts.items(), np.split(rows, bounds[1:-1]), strict=True):
            shares = self._shares(others, proportional)
            means[:, columns] = shares @ own.reshape(n, len(shares), width + 1)[:, :, columns]
        return means[:, :-1], means[:, -1] + self._given_offset()

    def _rows(self, values: Mapping[str, Any], n_rows: int) -> Floats:
        """The design, and last the formula's offset."""
        design, mask = self.frame.design, self._mask(values)
        variables = {node: mask.read(node) for node in design.variables}
        offset = read_offset(mask, self.frame.terms, None)
        if mask.invalid:
            raise DataError(f"{listing(list(mask.invalid))} is undefined on the grid. Change at=.")
        x = design.fill({node: design.conform(node, v) for node, v in variables.items()}, n_rows)
        return np.column_stack([x, np.zeros(n_rows) if offset is None else offset])

    def _mask(self, values: Mapping[str, Any]) -> RowMask:
        return RowMask(Scope(Table(values), self.frame.options["env"], self.frame.memory))

    def _given_offset(self) -> float:
        """The mean of the option's, as in R."""
        if self.frame.options.get("offset") is None:
            return 0.0
        mask = self._mask({name: self._column(name) for name in self.axes})
        total, own = self._joined("offset"), read_offset(mask, self.frame.terms, None)
        assert total is not None
        return float(np.average(total if own is None else total - own, weights=self.counts))

    def _shares(self, names: Sequence[str], proportional: bool) -> Floats:
        """The weight of each combination of some axes."""
        axes = [self.axes[name] for name in names]
        shares = np.ones([len(axis) for axis in axes])
        if proportional and (counted := [axis for axis in axes if axis.codes is not None]):
            codes = [axis.codes for axis in self.axes.values() if axis.codes is not None]
            weights = np.logical_and.reduce([own >= 0 for own in codes]).astype(np.float64)
            for factor in (self.counts, self._joined("weights"), self._trials):
                weights *= 1 if factor is None else factor
            own, sizes = [np.asarray(axis.codes) for axis in counted], list(map(len, counted))
            table = tally(np.ravel_multi_index(own, sizes, "clip"), weights, math.prod(sizes))
            if not table.any():
                raise DataError("No row of the data has the levels in at=, to take weights from.")
            shares *= table.reshape([1 if axis.codes is None else len(axis) for axis in axes])
        return np.ravel(shares / shares.sum())

    @property
    def _trials(self) -> Floats | None:
        responses = [f.response for f in self.frames if isinstance(f.response, Matrix)]
        return np.concatenate([own.values.sum(axis=1) for own in responses]) if responses else None

    def _joined(self, part: str) -> Floats | None:
        vectors = [getattr(frame, part) for frame in self.frames]
        return None if vectors[0] is None else np.concatenate(vectors)

    def _column(self, name: str) -> Floats | Factor:
        first, *others = columns = [frame.source(name) for frame in self.frames]
        if isinstance(first, Factor):
            first = as_factor(first.without_empty(), name)
            codes = [as_labels(other, name).with_levels(first.levels).codes for other in others]
            return replace(first, codes=np.concatenate([first.codes, *codes])) if codes else first
        if not isinstance(first, np.ndarray):
            raise DataError(f"A grid needs single columns, but {name} is a matrix. Use a formula.")
        return np.concatenate(columns) if others else first  # type: ignore[arg-type]

    def _axis(self, name: str) -> Axis:
        column, design = self._column(name), self.frame.design
        nodes = [node for node in design.variables if name in node.names]
        if isinstance(column, Factor):
            return self._levels(name, column)
        present = np.isfinite(column)
        values = column if present.all() else column[present]
        has_levels = (n.calls(*_MAKE_LEVELS) and any(a.head == name for a in n.args) for n in nodes)
        if any(has_levels) or all_among(values, values.min(), values.max()):
            return self._levels(name, as_labels(column, name), numbers=True)
        others = set(self.frame.source_names) - {name}
        if nodes and all(n in design.levels and others.isdisjoint(n.names) for n in nodes):
            mask = self._mask({name: column})  # as with cut(), any row of a level stands for it
            levels = cross([as_factor(mask.read(node), name) for node in nodes], ", ".join)
            examples = np.empty(len(levels.levels))
            examples[levels.codes[present]] = values
            return Axis(examples, levels.levels, levels.codes)
        mean = np.average(values, weights=None if self.counts is None else self.counts[present])
        return Axis(np.array([mean]), [float(mean)])

    def _levels(self, name: str, factor: Factor, numbers: bool = False) -> Axis:
        """In the order that the model has them, as after ``relevel``."""
        for node, labels in self.frame.design.levels.items():
            if node.names[:1] == [name] and sorted(labels) == sorted(factor.labels):
                factor = factor.with_levels([factor.levels[factor.labels.index(k)] for k in labels])
        values = replace(factor, codes=np.arange(len(factor.levels)))
        return Axis(values.numbers() if numbers else values, as_whole(factor.levels), factor.codes)

    def _chosen(self, name: str, given: Any) -> Axis:
        axis, wanted = self.axes[name], as_names(given)
        if not (wanted and all(map(np.isscalar, wanted))) or len(set(wanted)) < len(wanted):
            raise DataError(f"at= must give {name} one value, or a list of different ones.")
        known = Factor(np.zeros(0, dtype=np.intp), axis.labels)
        labels = [known.spelling(value) for value in wanted]
        if axis.codes is not None and set(labels) <= set(known.labels):
            places = np.array([known.labels.index(label) for label in labels])
            codes = replace(known, codes=axis.codes).with_levels(labels).codes
            return Axis(take(axis.values, places), [axis.labels[i] for i in places.tolist()], codes)
        if isinstance(axis.values, Factor):
            raise DataError(f"at= must give {name} some of {listing(known.labels, 20)}.")
        values = as_numbers(f"{name} in at=", wanted)
        if not np.isfinite(values).all():
            raise DataError(f"{name} in at= must be finite.")
        return Axis(values, as_whole(values.tolist()))
