"""The outcome's distribution, and the intervals of it that a design samples from."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import ndtri, pdtrik

from medmodels.errors import DataError, FormulaError, listing
from medmodels.formula import Factor, Frame, Matrix, Response, as_factor, read_response
from medmodels.formula.slips import check_is_labels
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.families import FAMILIES, PROBABILITY_LINKS, Family, resolve_family
from medmodels.sampling._law import Kind, interval_probabilities

MAX_INTERVALS = 50
_KINDS = {
    "gaussian": (Kind.GAUSSIAN, ("identity",)),
    "binomial": (Kind.BINARY, PROBABILITY_LINKS),
    "poisson": (Kind.POISSON, ("log",)),
    "ordinal": (Kind.ORDINAL, PROBABILITY_LINKS),
}


@dataclass(frozen=True)
class Law:
    """A family, with the `labels` of its categories or of the intervals that `cuts` make.

    Its own parameters are log(sigma) or the thresholds. Each interval's location and shape, which
    _law.pxd defines, are its rows of `locations` and `shapes` times those.
    """

    family: Family
    cuts: Floats
    labels: list[str]

    @cached_property
    def kind(self) -> Kind:
        return _KINDS[self.family.name][0]

    @property
    def is_categorical(self) -> bool:
        return self.kind in (Kind.BINARY, Kind.ORDINAL)

    @property
    def n_intervals(self) -> int:
        return len(self.labels)

    @property
    def n_own(self) -> int:
        return (
            self.n_intervals - 1 if self.kind == Kind.ORDINAL else int(self.kind == Kind.GAUSSIAN)
        )

    @cached_property
    def locations(self) -> Floats:
        if self.kind != Kind.ORDINAL:
            return np.zeros((self.n_intervals, self.n_own))
        return -np.eye(self.n_own)[[0, *range(self.n_own)]]

    @cached_property
    def shapes(self) -> Floats:
        if self.kind != Kind.ORDINAL:
            return np.ones((self.n_intervals, self.n_own))
        return np.pad(np.diff(np.eye(self.n_own), axis=0), [(1, 1), (0, 0)])

    def intervals(self, y: Floats) -> Indices:
        return y.astype(np.intp) if self.is_categorical else self.cuts.searchsorted(y)

    def quantiles(self, eta: Floats, own: Floats, levels: Floats) -> Floats:
        """The outcome at a level of its distribution, for each linear predictor."""
        if self.kind == Kind.GAUSSIAN:
            return np.asarray(eta + np.exp(own[0]) * ndtri(levels))
        if self.kind == Kind.POISSON:
            return np.asarray(
                np.ceil(pdtrik(levels, np.exp(eta))) * (levels > np.exp(-np.exp(eta)))
            )
        below = interval_probabilities(self, eta, own).cumsum(axis=1)[:, :-1]
        return np.asarray((levels[:, None] > below).sum(axis=1), dtype=np.float64)

    def describe(self, interval: int, response: str) -> str:
        return f"{response} {'=' if self.is_categorical else 'in'} {self.labels[interval]}"


def sampling_family(family: Any, link: str | None) -> Family:
    """A family that has a likelihood here. The ordinal one has the binomial's links."""
    if isinstance(family, str) and family.lower() == "ordinal":
        found = replace(resolve_family("binomial", link), name="ordinal")
    else:
        found = resolve_family(family, link)
    if found.name not in _KINDS:
        raise DataError(f"family must be one of {listing(list(_KINDS))}, not {found.name!r}.")
    if found.link not in (links := _KINDS[found.name][1]):
        raise DataError(f"The {found.name} family takes the link {listing(links)} here.")
    return found


def read_law(frame: Frame, family: Family, cutpoints: Any) -> tuple[Law, Response]:
    """The law of a frame's response, and the response as numbers. Categories count from 0."""
    name = frame.response_name
    if isinstance(frame.response, Matrix):
        raise FormulaError(f"Give a row for each outcome, with freq_weights=, in place of {name}.")
    if family.name in ("binomial", "ordinal") and cutpoints is not None:
        raise DataError(f"A {family.name} outcome takes no cutpoints: its values are the strata.")
    if family.name == "ordinal":
        factor = read_categories(frame)
        coded = replace(frame, response=factor.codes.astype(np.float64))
        return Law(family, np.empty(0), factor.labels), read_response(coded, FAMILIES["gaussian"])

    response = read_response(frame, family)
    y = response.outcome.y
    if family.name != "gaussian" and (fractional := y % 1 != 0).any():
        raise DataError(
            f"The {family.name} response {name} is not a whole number in "
            f"{frame.rows.name(fractional)}."
        )
    if family.name == "binomial":
        value = frame.response
        named = isinstance(value, Factor) and as_factor(value.without_empty(), name)
        return Law(family, np.empty(0), named.labels if named else ["0", "1"]), response
    cuts = read_cutpoints(cutpoints, y, name)
    return Law(family, cuts, interval_labels(cuts)), response


def read_cutpoints(cutpoints: Any, y: Floats, name: str) -> Floats:
    """Rising cut points, each with some of `y` at or below it and some above."""
    cuts = np.atleast_1d([] if cutpoints is None else cutpoints)
    if cuts.ndim != 1 or cuts.dtype.kind not in "iuf" or np.isnan(cuts).any():
        raise DataError(f"cutpoints must be numbers, not {cutpoints!r}.")
    cuts = cuts[np.isfinite(cuts)].astype(np.float64)  # the ends may be given, as for R's cut
    if len(cuts) >= MAX_INTERVALS:
        raise DataError(f"There may be at most {MAX_INTERVALS - 1} cutpoints, not {len(cuts)}.")
    if not (cuts[1:] > cuts[:-1]).all():
        raise DataError(f"cutpoints must rise, each above the last: {listing(cuts.tolist())}.")
    low, high = y.min(), y.max()
    if outside := cuts[(cuts < low) | (cuts >= high)].tolist():
        raise DataError(
            f"The cut point {listing(outside)} lies outside the data: {name} runs from {low:g} to "
            f"{high:g}. Give cutpoints on the scale of the response."
        )
    return np.asarray(cuts)


def interval_labels(cuts: Floats) -> list[str]:
    marks = ["-Inf", *(f"{cut:.6g}" for cut in cuts.tolist()), "Inf"]
    return [f"({low}, {high}{')' if high == 'Inf' else ']'}" for low, high in pairwise(marks)]


def read_categories(frame: Frame) -> Factor:
    """The values of a response, from the lowest."""
    value, name = frame.response, frame.response_name
    if isinstance(value, Factor):
        check_is_labels(value, name)
    factor = as_factor(value, name).without_empty()
    if len(factor.levels) > MAX_INTERVALS:
        raise DataError(
            f"The outcome {name} has {len(factor.levels):,} values, past the limit of "
            f"{MAX_INTERVALS} categories. Group them at cut points."
        )
    words = factor.kind != "ordered" and not factor.is_numbered and len(factor.levels) > 2
    if words and factor.labels == as_factor(replace(factor, kind="text"), name).labels:
        raise DataError(
            f"The order of {name} is only that of the alphabet ({listing(factor.labels)}). State "
            f"it, as in ordered({name}, levels = c(...)) or with an ordered Categorical."
        )
    return factor
