"""The visits of repeated measures: their order, and how far apart they are."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import Factor, Frame, Visits, as_visits, label_of, numeric
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.ranking import rank

_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_BY_LAG = ("ar1", "ar1h", "toep", "toeph")


@dataclass(frozen=True)
class Schedule:
    """`places` has a row of coordinates for each visit, in multiples of `step`."""

    visits: Visits
    places: Floats
    step: float | None = None  # of time; None if the visits are only in order

    @classmethod
    def read(cls, frame: Frame, structure: str) -> Schedule:
        (name, column), *_ = frame.lists["visits"].items()
        if structure == "sp_exp":
            columns = frame.lists["visits"].items()
            return cls._in_space([as_visits(numeric(v, k, "sp_exp"), k) for k, v in columns])
        visits = as_visits(column, name)
        if isinstance(column, Factor):
            if column.kind != "ordered" and (numbers := _numbers_in(visits.labels)) is not None:
                places = numbers.argsort().argsort()
                labels = [visits.labels[i] for i in numbers.argsort()]
                visits = replace(visits, codes=places[visits.codes], labels=labels)
            elif column.kind == "text" and structure not in ("us", "cs", "csh"):
                raise DataError(
                    f"{structure} depends on the order of the visits, which the text in {name} "
                    f"does not show ({listing(list(visits.labels))}). Give it, as in "
                    f"factor({name}, levels = c(...))."
                )
        elif structure in _BY_LAG and len(visits.labels) > 1:
            return cls._in_time(visits, structure)
        return cls(visits, np.arange(float(len(visits.labels)))[:, None])

    @classmethod
    def _in_time(cls, visits: Visits, structure: str) -> Schedule:
        assert visits.times is not None
        times = visits.times - visits.times[0]
        is_whole = (times % 1 == 0).all()
        step = float(np.gcd.reduce(times.astype(np.int64)) if is_whole else np.diff(times).min())
        if np.abs(times / step - np.rint(times / step)).max() > 1e-6:
            raise DataError(
                f"{structure} needs times on a grid, and those in {visits.name} are not. Use "
                f"sp_exp for the times themselves, or factor({visits.name}) for equal steps."
            )
        return cls(visits, np.rint(times / step)[:, None], step)

    @classmethod
    def _in_space(cls, coordinates: Sequence[Visits]) -> Schedule:
        codes = coordinates[0].codes
        for other in coordinates[1:]:
            codes = rank((codes * len(other.labels) + other.codes).astype(np.float64))[0]
        examples = np.empty(codes.max() + 1, dtype=np.intp)
        examples[codes] = np.arange(len(codes))
        places = np.column_stack([np.asarray(v.times)[v.codes[examples]] for v in coordinates])
        if len(coordinates) == 1:
            return cls(coordinates[0], places, 1.0)
        name = ", ".join(visits.name for visits in coordinates)
        return cls(Visits(name, codes, list(map(tuple, places.tolist())), None), places, 1.0)

    def __len__(self) -> int:
        return len(self.places)

    def label(self, visit: int) -> str:
        return label_of(self.visits.labels[visit])

    def distances(self, first: Indices, second: Indices) -> Floats:
        return np.asarray(np.linalg.norm(self.places[first] - self.places[second], axis=1))


def _numbers_in(labels: Iterable[object]) -> Floats | None:
    """Those of labels that differ in one number alone, so that "Week 2" precedes "Week 10"."""
    pieces = [_NUMBER.split(label_of(label)) for label in labels]
    if len({(len(own), *own[::2]) for own in pieces}) > 1 or len(pieces[0]) != 3:
        return None
    return np.array([float(own[1]) for own in pieces])
