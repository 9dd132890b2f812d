"""The visits of repeated measures: their order, and how far apart they are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import Factor, Frame, Visits, as_visits, label_of, numeric
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.ranking import rank

_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_FINEST = 100  # steps in the shortest gap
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
            visits = _in_order(visits, column, structure)
        elif structure in _BY_LAG and len(visits.labels) > 1:
            return cls._in_time(visits, structure)
        return cls(visits, np.arange(float(len(visits.labels)))[:, None])

    @classmethod
    def _in_time(cls, visits: Visits, structure: str) -> Schedule:
        assert visits.times is not None
        times = visits.times - visits.times[0]
        if (times % 1 == 0).all():
            step = float(np.gcd.reduce(times.astype(np.int64)))
        else:
            steps = np.diff(times).min() / np.arange(1, _FINEST)
            step = next(
                (float(k) for k in steps if np.abs((times / k + 0.5) % 1 - 0.5).max() < 1e-5), 0
            )
        if not step:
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
        times = [np.asarray(v.times).take(v.codes[examples]) for v in coordinates]
        places = np.column_stack(times)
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


def _in_order(visits: Visits, column: Factor, structure: str) -> Visits:
    """An order that the user gave stands. The alphabet's would put "Week 10" before "Week 2"."""
    labels = list(map(label_of, visits.labels))
    if column.kind == "ordered" or labels != sorted(labels, key=str.casefold):
        return visits
    numbered: dict[tuple[str, ...], list[float]] = {}
    for pieces in map(_NUMBER.split, labels):
        if len(pieces) == 3:
            numbered.setdefault((pieces[0], pieces[2]), []).append(float(pieces[1]))
    runs = list(numbered.values())
    if len(runs) == 1 and len(set(runs[0])) == len(labels) and not column.is_numbered:
        order = np.argsort(runs[0])
        codes = order.argsort()[visits.codes]
        return replace(visits, codes=codes, labels=[visits.labels[i] for i in order.tolist()])
    is_doubtful = column.kind == "text" or any(run != sorted(set(run)) for run in runs)
    if is_doubtful and not column.is_numbered and structure not in ("us", "cs", "csh"):
        raise DataError(
            f"{structure} depends on the order of the visits, which the alphabet does not give for "
            f"{visits.name} ({listing(labels)}). Say it, as in factor(visit, levels = c(...))."
        )
    return visits
