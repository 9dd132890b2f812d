"""Coefficients with their covariance, including those that the data leave undetermined."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from medmodels.numerics._products import linear_predictor
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.basis import Basis
from medmodels.numerics.threads import by_blocks


@dataclass(frozen=True)
class Divergence:
    """How the likelihood reaches its supremum at infinity.

    Attributes
    ----------
    null_space
        Its columns span the combinations of coefficients about which no information is left.
    direction
        One of them, along which the likelihood keeps rising.
    limits
        For each coefficient, plus or minus infinity; NaN if it can go either way; 0 if it is
        finite.
    """

    null_space: Floats
    direction: Floats
    limits: Floats


@dataclass(frozen=True)
class Estimate:
    """A fit's coefficients, kept in the coordinates in which they are well conditioned.

    The coefficients of the design are ``transform @ working``, and `working` has covariance
    `working_cov`. `basis` describes the whole design, and says which columns are aliased.
    """

    basis: Basis
    transform: Floats
    working: Floats
    working_cov: Floats
    divergence: Divergence | None = None

    @cached_property
    def finite(self) -> Floats:
        """Coefficients that give the finite part of a prediction; zero where aliased."""
        return np.asarray(self.transform @ self.working)

    @cached_property
    def estimable(self) -> Mask:
        present = ~self.basis.aliased
        return present if self.divergence is None else present & (self.divergence.limits == 0)

    @property
    def coef(self) -> Floats:
        """The coefficients as reported: NaN where aliased, their limit where they diverge."""
        coef = self.finite.copy()
        if self.divergence is not None:
            coef[~self.estimable] = self.divergence.limits[~self.estimable]
        coef[self.basis.aliased] = np.nan
        return coef

    @cached_property
    def cov(self) -> Floats:
        cov = self.transform @ self.working_cov @ self.transform.T
        return np.asarray(
            np.where(self.estimable[:, None] & self.estimable, (cov + cov.T) / 2, np.nan)
        )

    @cached_property
    def se(self) -> Floats:
        errors: Floats = np.sqrt(
            np.abs(np.vecdot(self.transform @ self.working_cov, self.transform))
        )
        errors[~self.estimable] = np.nan
        return errors

    def combine(self, x: Floats) -> Floats:
        """``x @ coef``, infinite in rows that the divergence carries off."""
        values = linear_predictor(np.asfortranarray(x), self.finite)
        if self.divergence is not None:
            drift = significant(x, self.divergence.direction[:, None])[:, 0]
            values[drift > 0], values[drift < 0] = np.inf, -np.inf
        return values

    def variances(self, x: Floats) -> Floats:
        """The variance of each element of ``x @ coef``; NaN where it has no finite estimate."""

        def of_rows(rows: Floats) -> Floats:
            z = rows @ self.transform
            return np.asarray(np.abs(np.vecdot(z @ self.working_cov, z)))

        variances = by_blocks(of_rows, x, 2 * x.shape[1])
        if self.divergence is not None:
            variances[significant(x, self.divergence.null_space).any(axis=1)] = np.nan
        return variances


def significant(x: Floats, directions: Floats, tolerance: float = 1e-7) -> Floats:
    """``x @ directions``, with zeros where the terms cancel."""
    products = x @ directions
    return np.asarray(
        np.where(np.abs(products) > tolerance * (np.abs(x) @ np.abs(directions)), products, 0.0)
    )


def covariance_root(cov: Floats) -> Floats:
    """R with RR' = `cov`, in any units. A direction with no variance gets no column."""
    sds = np.sqrt(cov.diagonal().clip(1e-300))
    values, axes = np.linalg.eigh(cov / sds / sds[:, None])
    return np.ascontiguousarray((sds[:, None] * axes * np.sqrt(values.clip(0)))[:, values > 1e-12])
