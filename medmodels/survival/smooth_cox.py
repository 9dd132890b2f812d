"""A Cox model's ``pspline()`` terms: their columns, and how much each is penalised."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import Frame, Spline
from medmodels.numerics._newton import Objective, maximize
from medmodels.numerics._rows import centre_blocks, gather_rows
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.basis import Basis
from medmodels.numerics.restricted import Penalised
from medmodels.numerics.scalar import descend
from medmodels.survival.cohort import Cohort, build_cohort
from medmodels.survival.follow_up import FollowUp

_MAX_ROUNDS, _WIDE = 40, 12
# For the log of a penalty, about the information's typical size.
_TRIALS = np.arange(-15.0, 16, 1.5)
_NEAR = np.array([-1.5, -0.01, 0, 0.01, 1.5])


@dataclass(frozen=True)
class SmoothCohort(Cohort):
    """Each spline has a row of `blocks`, which marks its coefficients, and of `curved`, which marks
    those that its one of `lambdas` penalises.
    """

    blocks: Mask
    curved: Mask
    lambdas: Floats
    near: Floats | None = None  # the fit, nearly

    @property
    def penalty(self) -> Floats:
        return np.diag(self.lambdas @ self.curved)

    @property
    def start(self) -> Floats | None:
        return self.near

    def likelihood(self) -> Objective:
        return Penalised(super().likelihood(), self.penalty)

    def plain(self) -> Cohort:
        own = ("blocks", "curved", "lambdas", "near")
        return Cohort(**{k: value for k, value in vars(self).items() if k not in own}).plain()


def build_smooth(frame: Frame, follow_up: FollowUp, ties: str) -> tuple[SmoothCohort, Basis]:
    """Penalised columns come last, and are never aliased: the penalty determines them."""
    is_curved = frame.penalised
    cohort, basis = build_cohort(
        replace(frame, x=np.asfortranarray(frame.x[:, ~is_curved])), follow_up, ties
    )
    x, rank, extra = np.asfortranarray(frame.x[:, is_curved]), basis.rank, int(is_curved.sum())
    z = gather_rows(x, cohort.sets.rows, np.zeros(extra))
    order = np.argsort(np.argsort(is_curved, kind="stable"))
    transform = np.zeros((len(order), rank + extra))
    transform[~is_curved, :rank], transform[is_curved, rank:] = basis.transform, np.eye(extra)
    basis = Basis(
        transform,
        np.append(basis.aliased, np.zeros(extra, dtype=bool))[order],
        np.pad(basis.null_space, ((0, extra), (0, 0)))[order],
        np.hstack([basis.centres, centre_blocks(z, *cohort.sets.block_rows)])[:, order],
        np.append(basis.spread, x.std(axis=0))[order],
        basis.is_rotated,
    )
    spans = np.zeros((len(frame.splines), len(order)), dtype=bool)
    for own, (label, (_, columns)) in zip(spans, frame.splines.items(), strict=True):
        own[columns] = True
        if basis.aliased[columns].any():
            raise DataError(f"{label} has its own linear part. Take the collinear term out.")
    curved = (spans & is_curved) @ transform > 0
    fields = vars(replace(cohort, z=np.hstack([cohort.z, z])))
    smooth = SmoothCohort(**fields, blocks=spans, curved=curved, lambdas=np.zeros(len(spans)))
    splines = [spline for spline, _ in frame.splines.values()]
    if frame.weights is not None and any(s.df is s.penalty is None for s in splines):
        raise DataError("With weights= there is no AIC. Give each pspline() its df.")
    return _Tuner(smooth, transform).tuned(splines), basis


def term_dfs(terms: Iterable[Floats], information: Floats, penalties: Floats) -> Floats:
    """Gray's (1992), as R has them. A term is its rows of the transform.

    `penalties` are the diagonal of the penalty, and may have several rows.
    """
    inverse, dfs = np.linalg.inv(information + penalties[..., None] * np.eye(len(information))), []
    for rows in terms:
        own = rows @ inverse
        shares = np.linalg.solve(own @ rows.T, own @ information @ own.mT)
        dfs.append(np.trace(shares, axis1=-2, axis2=-1))
    return np.stack(dfs, axis=-1)


class _Tuner:
    """It holds the logs of the penalties, and moves the fit along as they change."""

    def __init__(self, cohort: SmoothCohort, transform: Floats) -> None:
        self.cohort, self.transform, self.coef = cohort, transform, np.zeros(cohort.width)
        self.plain = Cohort.likelihood(cohort)
        self.objective = Penalised(self.plain, cohort.penalty)
        self.objective.evaluate(self.coef)
        sizes = cohort.curved @ self.plain.information.diagonal() / cohort.curved.sum(axis=1)
        self.typical, self.logs = np.log(sizes), np.log(sizes)

    def tuned(self, splines: list[Spline]) -> SmoothCohort:
        """Each penalty is chosen in turn, given the others, until none moves."""
        free = [j for j, spline in enumerate(splines) if spline.df is spline.penalty is None]
        for j, spline in enumerate(splines):
            if spline.penalty is not None:
                self.logs[j] = np.log(spline.penalty + 1e-300)
            else:
                self.logs[j] = self._log_for(j, spline.df or 2, self.typical[j] + _TRIALS)
        for round in range(_MAX_ROUNDS):
            self._refit(1)
            last = self.logs.copy()
            for j in free if 0 < round <= min(len(free), 2) else ():
                self._least_aic(j)
            for j, spline in enumerate(splines):
                if spline.df:
                    self.logs[j] = self._log_for(j, spline.df, self.logs[j] + _NEAR)
            if round > 1 and np.abs(self.logs - last).max() < 1e-5:
                break
        # A coefficient that has run off must be seen to do so by the fit itself.
        near = self.coef if np.ptp(self.cohort.z @ self.coef) < _WIDE else None
        return replace(self.cohort, lambdas=np.exp(self.logs), near=near)

    def _refit(self, steps: int) -> float:
        """Move towards the fit, and return its AIC."""
        objective, cohort = self.objective, self.cohort
        objective.penalty = np.diag(np.exp(self.logs) @ cohort.curved)
        objective.evaluate(self.coef)
        unit = float(cohort.events.sum() / cohort.deaths.sum())
        self.coef = maximize(objective, self.coef, 1e-12 * unit, steps).coef
        objective.evaluate(self.coef)
        df = float(np.vdot(invert(objective.information), self.plain.information))
        return 2 * (df - self.plain.value)

    def _log_for(self, j: int, df: float, grid: Floats) -> float:
        trials = np.tile(self.logs, (len(grid), 1))
        trials[:, j], rows = grid, self.transform[self.cohort.blocks[j]]
        dfs = term_dfs([rows], self.plain.information, np.exp(trials) @ self.cohort.curved)
        return float(max(np.interp(-df, -dfs[:, 0], grid), self.typical[j] + _TRIALS[0]))

    def _least_aic(self, j: int) -> None:
        """From a straight line towards rougher curves, for as long as they might gain."""

        def aic(log: float) -> float:
            self.logs[j] = log
            return self._refit(5)

        self.logs[j] = descend(aic, self.typical[j] + _TRIALS[::-1], margin=8)
