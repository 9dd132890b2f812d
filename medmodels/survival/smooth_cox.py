"""A Cox model's ``pspline()`` terms: their columns, and how much each is penalised."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import Frame
from medmodels.numerics._newton import Objective, maximize
from medmodels.numerics._rows import centre_blocks, gather_rows
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.basis import Basis
from medmodels.numerics.restricted import Penalised
from medmodels.survival.cohort import Cohort, build_cohort
from medmodels.survival.follow_up import FollowUp

_MAX_ROUNDS = 40
_RANGE = 16.0  # of the log of a penalty, on either side of the information's typical size


@dataclass(frozen=True)
class SmoothCohort(Cohort):
    """Each spline has a row of `blocks`, which marks its coefficients, and of `curved`, which marks
    those that its one of `lambdas` penalises.
    """

    blocks: Mask
    curved: Mask
    lambdas: Floats

    @property
    def penalty(self) -> Floats:
        return np.diag(self.lambdas @ self.curved)

    def likelihood(self) -> Objective:
        return Penalised(super().likelihood(), self.penalty)

    def plain(self) -> Cohort:
        own = ("blocks", "curved", "lambdas")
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
    return replace(smooth, lambdas=_choose(frame, smooth, transform)), basis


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


def _choose(frame: Frame, cohort: SmoothCohort, transform: Floats) -> Floats:
    """Alternate between the fit, and each penalty in turn on the fit's quadratic model."""
    splines = [spline for spline, _ in frame.splines.values()]
    if frame.weights is not None and any(s.df is s.penalty is None for s in splines):
        raise DataError("With weights= there is no AIC. Give each pspline() its df.")
    plain, coef = Cohort.likelihood(cohort), np.zeros(cohort.width)
    objective = Penalised(plain, cohort.penalty)
    objective.evaluate(coef)
    typical = np.log(cohort.curved @ plain.information.diagonal() / cohort.curved.sum(axis=1))
    logs = np.array(
        [
            np.log(s.penalty + 1e-300) if s.penalty is not None else t
            for s, t in zip(splines, typical, strict=True)
        ]
    )
    unit = float(cohort.events.sum() / cohort.deaths.sum())

    def refit(steps: int) -> float:
        """Move towards the fit at `logs`, and return its AIC."""
        objective.penalty = np.diag(np.exp(logs) @ cohort.curved)
        objective.evaluate(coef)
        coef[:] = maximize(objective, coef, 1e-12 * unit, steps).coef
        objective.evaluate(coef)
        return 2 * (float(np.vdot(invert(objective.information), plain.information)) - plain.value)

    def aic(log: float, j: int) -> float:
        logs[j] = log
        return refit(10)

    for round in range(_MAX_ROUNDS):
        last = logs.copy()
        for j, spline in enumerate(splines):
            if spline.df or (spline.penalty is None and round < 3):
                centre, reach = (typical[j], _RANGE) if round < 3 else (logs[j], 1.0)
                logs[j] = _best_log(
                    cohort, transform, plain, coef, logs, j, spline.df, centre, reach
                )
                logs[j] = np.clip(logs[j], typical[j] - _RANGE, typical[j] + _RANGE)
            elif spline.penalty is None and round == 3:  # the quadratic model only comes near
                from scipy.optimize import minimize_scalar  # slow to import

                near = logs[j] - 2, logs[j] + 2
                logs[j] = minimize_scalar(aic, bounds=near, args=(j,), options={"xatol": 0.02}).x
        if round > 2 and np.abs(logs - last).max() < 1e-5:
            break
        refit(1)
    return np.asarray(np.exp(logs))


def _best_log(
    cohort: SmoothCohort,
    transform: Floats,
    plain: Objective,
    coef: Floats,
    logs: Floats,
    j: int,
    df: float | None,
    centre: float,
    reach: float,
) -> float:
    """The log of the penalty that gives a spline its `df`, or else the least AIC."""
    information, trials = plain.information, np.tile(logs, (17, 1))
    for _ in range(2):
        grid = trials[:, j] = centre + reach * np.linspace(-1, 1, len(trials))
        penalties = np.exp(trials) @ cohort.curved
        if df:
            dfs = term_dfs([transform[cohort.blocks[j]]], information, penalties)[:, 0]
            centre, reach = float(np.interp(-df, -dfs, grid)), reach / 200
            continue
        inverses = np.linalg.inv(information + penalties[..., None] * np.eye(len(coef)))
        moves = inverses @ (plain.gradient + information @ coef) - coef
        aic = np.vecdot(moves, moves @ information - 2 * plain.gradient)
        aic += 2 * np.einsum("gjk,jk->g", inverses, information)
        best = int(np.clip(aic.argmin(), 1, len(grid) - 2))
        before, at, after = aic[best - 1 : best + 2]
        nudge = (before - after) / (2 * max(before - 2 * at + after, 1e-12))
        centre, reach = grid[best] + np.clip(nudge, -1, 1) * reach / 8, reach / 8
    return centre
