"""The twin model: who is whose twin, and its results."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from medmodels.errors import DataError
from medmodels.formula import Factor, Frame, Groups, NewRows, read_flag
from medmodels.numerics.arrays import Floats
from medmodels.results import Facts, Spread
from medmodels.survival.coxme_results import CoxMEResults
from medmodels.survival.frailty_model import Pairs

_PARTS = ("genetic", "common", "unique")


def read_twins(frame: Frame, ids: Groups | None) -> Pairs:
    pairs, given, name = (
        frame.random[0].groups,
        frame.roles["zygosity"],
        frame.option_name("zygosity"),
    )
    labels = [label.strip().upper() for label in given.labels] if isinstance(given, Factor) else []
    if isinstance(given, Factor) and {labels[k] for k in np.unique(given.codes)} <= {"MZ", "DZ"}:
        is_identical = (np.array(labels) == "MZ")[given.codes]
    else:
        is_identical = read_flag(given, name, "zygosity")
    codes, people = pairs.factor.codes, ids.factor.codes if ids else np.arange(frame.rows.n_used)
    first, last = np.full((2, len(pairs)), [[people.max()], [0]])
    np.minimum.at(first, codes, people)
    np.maximum.at(last, codes, people)
    if (third := (people != first[codes]) & (people != last[codes])).any():
        raise DataError(
            f"{pairs.name} {pairs.factor.labels[codes[third][0]]} has more than two members. If a "
            "twin has several rows, name the twins with id=."
        )
    shares = np.bincount(codes, is_identical) / np.bincount(codes)
    if (mixed := shares % 1 != 0).any():
        raise DataError(
            f"{name} differs within {pairs.name} {pairs.factor.labels[mixed.argmax()]}."
        )
    if len(set(shares[first < last].tolist())) < 2:
        raise DataError("The twin model needs whole pairs of both identical and fraternal twins.")
    return Pairs((people != first[codes]).astype(np.intp), is_identical, np.ones(3, dtype=bool))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TwinResults(CoxMEResults):
    """Twins' effects, in genetic, common and unique parts. It has all that `CoxMEResults` has.

    `random_effects` are each twin's whole effect, in the order of their rows or of ``id=``.
    """

    @property
    def cov_re(self) -> pd.DataFrame:
        index = pd.MultiIndex.from_product([[self._name], _PARTS], names=["group", "term"])
        return pd.DataFrame(np.diag(self._fit.theta**2), index, index)

    @property
    def _name(self) -> str:
        return self._frame.random[0].groups.name

    @property
    def _effects(self) -> list[Floats]:
        return self._fit.means

    @property
    def _effect_covs(self) -> list[Floats]:
        return self._fit.covs

    def _components_at(self, theta: Floats) -> dict[tuple[str, str], float]:
        return {(self._name, f"sd({p})"): abs(sd) for p, sd in zip(_PARTS, theta, strict=True)}

    def _variances_at(self, theta: Floats) -> dict[str, float]:
        return dict(zip(_PARTS, (theta**2).tolist(), strict=True))

    def _row_variances(self, rows: NewRows) -> Floats:
        return np.full(len(rows.x), self._fit.theta @ self._fit.theta)

    def _random_part(self, rows: NewRows) -> Floats:
        groups, pairs = self._frame.random[0].groups.factor, self._model.pairs
        if rows.groups[0] is not groups or not pairs:
            raise DataError("New rows are no known twin's. Use effects='zero' or 'population'.")
        firsts = self._components.effects.factors[0].first_copies
        return np.asarray(self._effects[0][firsts[groups.codes], pairs.twins])

    def _removals(self) -> dict[tuple[str, str], tuple[int, int, int]]:
        return {(self._name, part): (0, j, 1) for j, part in enumerate(_PARTS)}

    def _variance_facts(self) -> Facts:
        parts = ", ".join(f"{k} {v:.4g}" for k, v in self._variances_at(self._fit.theta).items())
        return {f"{self._name} ({self.n_groups[self._name]} pairs)": f"variances: {parts}"}

    def _boundary_notes(self) -> list[str]:
        zero = (part for part, sd in zip(_PARTS, self._fit.theta, strict=True) if not sd)
        return [f"The {part} variance is estimated as zero, on the boundary." for part in zero]

    @property
    def _spread(self) -> Spread:
        return Spread("twins' effects", frozenset(["normal", "twins"]))
