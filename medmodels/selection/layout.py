"""The coordinates in which a penalty acts.

Each term has a group of coefficients for orthonormal columns that span it and its margins. The
groups overlap, and a coefficient of the design is the sum of their parts (Jacob et al., 2009; Lim
and Hastie, 2015). So an interaction brings its margins, and no coding or centre matters.
"""

from dataclasses import dataclass

import numpy as np

from medmodels.errors import DataError
from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.losses import Loss
from medmodels.numerics.restricted import Restricted
from medmodels.selection.space import Space

MAX_COEFFICIENTS = 5_000


@dataclass(frozen=True)
class Layout:
    """The `n_fixed` coefficients of the kept model come first, each a group of its own.

    Attributes
    ----------
    to_working, to_design
        They turn these coefficients into those of the full fit, and of the design.
    terms
        The term of each of the other groups.
    """

    space: Space
    to_working: Floats
    to_design: Floats
    bounds: Indices
    terms: Indices
    n_fixed: int

    @classmethod
    def of(cls, space: Space) -> Layout:
        terms, fixed = np.flatnonzero(~space.kept), space.columns(space.kept)
        members, n_fixed = space.columns(space.needs[terms]), int(fixed.sum())
        widths = (members & ~fixed).sum(axis=1)
        bounds = np.append(np.arange(n_fixed + 1), n_fixed + widths.cumsum())
        if bounds[-1] > MAX_COEFFICIENTS:
            raise DataError(
                f"With their margins the terms have {bounds[-1]:,} coefficients, past the limit of "
                f"{MAX_COEFFICIENTS:,} for a penalty."
            )
        loadings = space.loadings
        axes, mixing = np.zeros((2, len(loadings), bounds[-1]))
        axes[:, :n_fixed], triangle = np.linalg.qr(loadings[:, fixed])
        mixing[fixed, :n_fixed] = np.linalg.inv(triangle)
        # A group is what its columns have beyond the intercept and any margins that are kept.
        order, shapes = np.argsort(~fixed, kind="stable"), members.sum(axis=1) + 1j * widths
        for shape in np.unique(shapes).tolist():
            size, width, alike = int(shape.real), int(shape.imag), shapes == shape
            columns = order[np.nonzero(members[alike][:, order])[1]].reshape(-1, size)
            places = bounds[n_fixed:-1][alike, None] + np.arange(width)
            own, triangles = np.linalg.qr(loadings[:, columns].transpose(1, 0, 2))
            axes[:, places] = own[:, :, -width:].transpose(1, 0, 2)
            mixing[columns[:, :, None], places[:, None]] = np.linalg.inv(triangles)[:, :, -width:]
        to_design = np.zeros((len(space.present), bounds[-1]))
        to_design[space.present] = mixing
        return cls(space, space.whitening @ axes, to_design, bounds, terms, n_fixed)

    @property
    def overlaps(self) -> bool:
        return int(self.bounds[-1]) > len(self.to_working)

    def objective(self, loss: Loss) -> Objective:
        if self.overlaps and not loss.is_quadratic:  # the rows see each column only once
            return Restricted(loss.objective(), np.zeros(len(self.to_working)), self.to_working)
        return loss.objective(self.to_working)

    def sizes(self, coefs: Floats) -> Floats:
        """Of each group, for one set of coefficients or a row each."""
        return np.asarray(np.sqrt(np.add.reduceat(coefs**2, self.bounds[:-1], axis=-1)))

    def models(self, coefs: Floats) -> Mask:
        """The terms that each row of coefficients has."""
        is_in = np.logical_or.reduceat(coefs != 0, self.bounds[self.n_fixed : -1], axis=-1)
        needs = self.space.needs[self.terms].astype(np.float32)
        return np.asarray((is_in @ needs > 0) | self.space.kept)
