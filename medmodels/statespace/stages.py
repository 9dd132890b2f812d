"""A multistage model's rates as linear functions of its working parameters.

Those are the mutation coefficients, each growing stage's coefficients, and the log saturation. The
last two are in units of a typical age, so that 1 is a large change in all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from medmodels.errors import DataError
from medmodels.formula import Frame, NewRows, new_rows, numeric
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.basis import Basis, orthonormal_matrix
from medmodels.numerics.threads import by_blocks
from medmodels.statespace._stages import Stages
from medmodels.statespace.grid import count_steps, with_exposure

MAX_STEPS = 5_000
_MAX_MAPS = 50_000_000  # numbers
_NONE = np.empty(0, np.intp)


class Groups(NamedTuple):
    """Rows sorted by pattern, as the kernel takes them. `order` gives their places in the frame.

    Each pattern has its own distinct `ages`, in steps, to which `starts` and `ends` point. `sizes`
    are the people at risk or, for Poisson counts, the person-years for each year of age.
    """

    maps: Floats
    fixed: Floats
    step: float
    onset: int
    is_binomial: bool
    y: Floats = np.empty(0)
    sizes: Floats = np.empty(0)
    row_bounds: Indices = _NONE
    age_bounds: Indices = _NONE
    ages: Indices = _NONE
    starts: Indices = _NONE
    ends: Indices = _NONE
    order: Indices = _NONE

    def likelihood(self) -> Stages:
        flat = np.zeros(self.maps.shape[2])
        return Stages(self, flat, flat)

    def increments(self, points: Floats) -> Floats:
        """For each point, the rows' cumulative hazards over their ages, in the frame's order."""
        return self.unsorted(self.likelihood().increments(np.ascontiguousarray(points)))

    def unsorted[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        return values[..., self.order.argsort()]

    def expected(self, points: Floats) -> Floats:
        """Their expected cases."""
        gains = self.increments(points)
        return self.unsorted(self.sizes) * (-np.expm1(-gains) if self.is_binomial else gains)

    def rates(self, points: Floats) -> Floats:
        return self.increments(points) / self.widths

    def risks(self, points: Floats) -> Floats:
        return np.asarray(-np.expm1(-self.increments(points)))

    def log_totals(self, points: Floats) -> Floats:
        """For each point, that of the sizes times the cumulative hazards."""
        sizes = self.unsorted(self.sizes)
        totals = by_blocks(lambda own: self.increments(own) @ sizes, points, len(sizes))
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(totals))

    @property
    def patterns(self) -> Indices:
        return np.repeat(np.arange(len(self.maps)), np.diff(self.row_bounds))

    def at(self, patterns: Indices, first: Indices, last: Indices) -> Groups:
        """Other rows of these patterns, with their ages in steps, no cases and a size of 1."""
        order = patterns.argsort(kind="stable")
        patterns, limits = patterns[order], np.arange(len(self.maps) + 1)
        width = last.max(initial=0) + 1
        distinct, places = np.unique(
            (patterns * width + [first[order], last[order]]).ravel(), return_inverse=True
        )
        (owners, ages), (starts, ends) = np.divmod(distinct, width), places.reshape(2, -1)
        bounds = patterns.searchsorted(limits), owners.searchsorted(limits)
        rows = np.zeros(len(order)), np.ones(len(order)), *bounds, ages, starts, ends, order
        return Groups(self.maps, self.fixed, self.step, self.onset, self.is_binomial, *rows)

    def split(self, size: int) -> Iterator[Groups]:
        """Runs of so many rows, in the frame's order and without their cases."""
        columns = self.patterns, self.ages[self.starts], self.ages[self.ends]
        by_row, sizes = self.unsorted(np.array(columns)), self.unsorted(self.sizes)
        for start in range(0, max(len(sizes), 1), size):
            patterns, first, last = by_row[:, start : start + size]
            used, patterns = np.unique(patterns, return_inverse=True)
            own = self._replace(maps=self.maps[used], fixed=self.fixed[used]).at(
                patterns, first, last
            )
            yield own._replace(sizes=sizes[start + own.order])

    def up_to(self, stage: int) -> Groups:
        """The model whose hazard is a stage's expected cells, times the later mutation rates."""
        k, own = self.fixed.shape[1] // 3, np.arange(stage + 1)
        rates = np.concatenate([[0, 1], *(2 + k * block + own for block in range(3))])
        maps, fixed = self.maps.take(rates, 1), self.fixed.take(rates, 1)
        maps[:, 2 + stage], fixed[:, 1] = 0, -np.inf
        return self._replace(maps=maps, fixed=fixed)

    @property
    def widths(self) -> Floats:
        return self.unsorted((self.ages[self.ends] - self.ages[self.starts]) * self.step)


@dataclass(frozen=True)
class Layout:
    """`growing` counts stages from 1. `shares` divide the dose's effect among the mutations."""

    stages: int
    growing: tuple[int, ...]
    shares: Floats
    is_saturated: bool
    step: float
    onset: int
    dose: tuple[str, ...]
    mutation: Basis
    growth: Basis | None
    typical_age: float

    @property
    def bases(self) -> list[Basis]:
        """Those of the parameters, each in turn."""
        single = orthonormal_matrix(np.ones((1, 1)), np.arange(1), intercept=True)[1]
        growth = [self.growth] * len(self.growing) if self.growth else []
        return [self.mutation, *growth, *[single] * self.is_saturated]

    @property
    def firsts(self) -> Indices:
        """Where each of those starts, and then the number of parameters."""
        return np.cumsum([0, *(basis.rank for basis in self.bases)])

    @property
    def basis(self) -> Basis:
        bases, units = self.bases, [1, *[1 / self.typical_age] * len(self.growing), 1]
        return Basis(
            block_diag(*(b.transform * unit for b, unit in zip(bases, units, strict=False))),
            np.concatenate([b.aliased for b in bases]),
            block_diag(*(b.null_space for b in bases)),
            np.empty((1, 0)),
            np.concatenate([b.spread for b in bases]),
            False,
        )

    def maps(self, dosed: list[Floats], undosed: list[Floats]) -> Floats:
        """Rows by the kernel's rates by parameters, from the mutation and growth designs."""
        k, firsts, n = self.stages, self.firsts, len(dosed[0])
        if n * (2 + 3 * k) * firsts[-1] > _MAX_MAPS:
            raise DataError(f"There are {n:,} patterns of covariates, too many. Group them.")
        maps = np.zeros((n, 2 + 3 * k, firsts[-1]))
        after, before = (designs[0] @ self.mutation.transform for designs in (dosed, undosed))
        maps[:, 0, : firsts[1]] = before
        maps[:, 1, -1] = self.is_saturated
        maps[:, 2 : 2 + k, : firsts[1]] = self.shares[:, None] * (after - before)[:, None]
        for i, stage in enumerate(self.growing, 1):
            assert self.growth
            for row, designs in ((2 + k + stage, dosed), (2 + 2 * k + stage, undosed)):
                z = designs[1] @ self.growth.transform / self.typical_age
                maps[:, row, firsts[i] : firsts[i + 1]] = z
        return maps

    @property
    def fixed(self) -> Floats:
        fixed = np.zeros(2 + 3 * self.stages)
        fixed[1] = 0 if self.is_saturated else -np.inf
        return fixed

    def groups(self, frame: Frame, rows: NewRows, data: Any, y: Floats) -> Groups:
        """Rows without an exposure have a size of 1."""
        first, last = read_ages(frame, rows, self.step)
        sizes = np.ones(len(y))
        if "exposure" in rows.roles:
            name = frame.option_name("exposure")
            years = np.exp(with_exposure(rows.offset, rows.roles["exposure"], name))
            sizes = years / ((last - first) * self.step)
        elif "at_risk" in rows.roles:
            sizes = numeric(rows.roles["at_risk"], name := frame.option_name("at_risk"), "at_risk=")
            if not (sizes > 0).all():
                raise DataError(f"{name} must be positive. Leave out groups with nobody at risk.")

        designs = read_designs(frame, rows, data, self.dose)
        columns = np.hstack([*designs[0], *designs[1]])
        _, examples, patterns = np.unique(columns, True, True, axis=0)
        maps = self.maps(*([x[examples] for x in part] for part in designs))
        fixed, is_binomial = np.tile(self.fixed, (len(maps), 1)), "at_risk" in frame.roles
        found = Groups(maps, fixed, self.step, self.onset, is_binomial)
        found = found.at(patterns.ravel(), first, last)
        return found._replace(y=y[found.order], sizes=sizes[found.order])


def read_ages(frame: Frame, rows: NewRows, step: float) -> list[Indices]:
    """Each row's first and last age, in steps."""
    names = [frame.option_name(role) for role in ("age_start", "age_end")]
    ages = [
        numeric(rows.roles[role], name, "age=")
        for role, name in zip(("age_start", "age_end"), names, strict=True)
    ]
    first, last = (
        count_steps(values, np.zeros(len(values)), step, name)
        for values, name in zip(ages, names, strict=True)
    )
    if (first < 0).any() or (last <= first).any():
        raise DataError(f"{names[0]} must be zero or more, and {names[1]} must be above it.")
    if last.max(initial=0) > MAX_STEPS:
        raise DataError(f"{names[1]} is over {MAX_STEPS:,} steps of {step:g}. Give step=.")
    return [first, last]


def read_designs(
    frame: Frame, rows: NewRows, data: Any, dose: tuple[str, ...]
) -> list[list[Floats]]:
    """Those of some `rows` of `data`, with the dose and without it."""
    zero = f"Before start_age, {', '.join(dose)} is zero"
    try:
        without = new_rows(frame, data, zeroed=dose, among=rows.positions) if dose else rows
    except DataError as error:
        raise DataError(f"{zero}, so it must be a number, or a factor with a 0. {error}") from None
    found = [[part.x, *part.sides.values()] for part in (rows, without)]
    if not all(np.isfinite(x).all() for x in found[1]):
        raise DataError(f"{zero}, where a term is not finite. Use log1p() for log().")
    return found
