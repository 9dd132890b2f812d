"""The correlations that binary and Poisson margins allow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose
from medmodels.marginal._coupling import poisson_extremes
from medmodels.marginal.correlation import Correlation
from medmodels.marginal.panel import Panel
from medmodels.numerics._families import inverse_link
from medmodels.numerics.arrays import Floats, Indices, as_numbers
from medmodels.numerics.families import Family

MAX_MEAN = 1e8


@checked_options
def correlation_range(first: Any, second: Any, family: str = "binomial") -> pd.DataFrame:
    """The least and the greatest correlation of two binary or two Poisson variables.

    Parameters
    ----------
    first, second : array_like
        Their means.
    family : {"binomial", "poisson"}
        Their law.

    Returns
    -------
    DataFrame
        ``lower`` and ``upper``, for each pair of means.

    References
    ----------
    Chaganty and Mav (2008), in Khattree and Naik (eds), Computational Methods in Biomedical
    Research. Their formulas for Poisson variables are corrected here.

    Examples
    --------
    >>> import medmodels as mm
    >>> mm.correlation_range(1, [1, 4], "poisson").round(4)
        lower   upper
    0 -0.7358  1.0000
    1 -0.8712  0.9277
    """
    choose("family", family, ("binomial", "poisson"))
    means = [read_means(own, family) for own in (first, second)]
    if max(own.ndim for own in means) > 1 or len({own.size for own in means} - {1}) > 1:
        raise DataError("first and second must be single means, or vectors of one length.")
    a, b = map(np.ravel, np.broadcast_arrays(*means))
    return pd.DataFrame({k: extremes(a, b, family, k == "lower") for k in ("lower", "upper")})


def read_means(given: Any, family: str) -> Floats:
    means, top = as_numbers("The means", given), 1 if family == "binomial" else MAX_MEAN
    if not ((means > 0) & (means < top)).all():
        raise DataError(f"The means must lie strictly between 0 and {top:g}.")
    return means


def extremes(first: Floats, second: Floats, family: str, lowest: bool) -> Floats:
    if family == "poisson":
        return poisson_extremes(np.array(first), np.array(second), lowest).clip(-1, 1)
    second = 1 - second if lowest else second
    odds = np.sqrt(first * (1 - second) / (second * (1 - first)))
    return np.asarray((-1 if lowest else 1) * np.minimum(odds, 1 / odds))


@dataclass(frozen=True)
class Margins:
    """The linear predictor of a panel's binary or Poisson rows, under a working correlation."""

    panel: Panel
    correlation: Correlation
    eta: Floats
    family: Family

    @property
    def law(self) -> str:
        return "poisson" if self.family.name == "poisson" else "binomial"

    def limits(self, lowest: bool, within: Floats | None = None) -> Floats:
        """Those of the parameters. An upper one that lies beyond `within` need not be exact."""
        a, b, owners, lags = self._pairs(lowest)
        if within is not None and self.law == "poisson" and not lowest:
            # Thinning the larger count gives the root of the means' ratio, so that is feasible.
            near = np.flatnonzero(np.minimum(a, b) < np.maximum(a, b) * within.max() ** 2)
            a, b, owners, lags = a[near], b[near], owners[near], lags[near]
        sizes = np.abs(extremes(a, b, self.law, lowest))
        if lowest:  # at an even lag a negative correlation becomes positive
            sizes[lags % 2 != 1] = extremes(a[lags % 2 != 1], b[lags % 2 != 1], self.law, False)
        found = np.ones(len(self.correlation.alpha))
        np.minimum.at(found, owners, sizes if (lags == 1).all() else sizes ** (1 / lags))
        return -found if lowest else found

    def _means(self, eta: Floats) -> Floats:
        top = MAX_MEAN if self.law == "poisson" else 1 - 1e-16
        return inverse_link(self.family, eta)[0].clip(1e-100, top)

    def _pairs(self, lowest: bool) -> tuple[Floats, Floats, Indices, Floats]:
        """The means of the pairs that can bind, the parameter that each has, and its power."""
        panel, name = self.panel, self.correlation.name
        if name == "exchangeable":
            a, b = map(self._means, self._ends(lowest))
            return a, b, np.zeros(len(a), dtype=np.intp), np.ones(len(a))
        means = self._means(self.eta)
        if name in ("ar1", "ma1"):
            gaps, step = panel.gaps(name)
            later = np.flatnonzero(gaps > 0 if name == "ar1" else gaps == 1)
            lags = gaps[later] * (step / self.correlation.step)
            return means[later - 1], means[later], np.zeros_like(later), lags
        assert self.correlation.owners is not None
        first, second = panel.pairs()
        owners = self.correlation.owners[panel.codes[first], panel.codes[second]]
        return means[first], means[second], owners, np.ones(len(first))

    def _ends(self, lowest: bool) -> tuple[Floats, Floats]:
        """In each cluster, the least and the greatest predictor; or the two at each end."""
        starts, stops, eta = self.panel.bounds[:-1], self.panel.bounds[1:], self.eta
        if not lowest:
            return np.minimum.reduceat(eta, starts), np.maximum.reduceat(eta, starts)
        eta, is_several = eta[np.lexsort((eta, self.panel.clusters))], stops - starts > 1
        places = np.append(starts[is_several], stops[is_several] - 2)
        return eta[places], eta[places + 1]
