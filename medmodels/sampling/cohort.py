"""A two-phase study, laid out for its likelihoods."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from medmodels.formula import Frame, Response
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.numerics.ranking import rank
from medmodels.sampling.donors import Members, Nodes, default_bandwidth, gather_nodes, kernel_places
from medmodels.sampling.law import Law
from medmodels.sampling.strata import Background, check_selection, read_background
from medmodels.sampling.subjects import Coordinates, Subjects
from medmodels.sampling.trend import Trend, bend, fit_trend


@dataclass(frozen=True)
class Cohort:
    """The working design, split between the rows and the donors that complete them.

    A validated row has its whole design in `subjects`. Another has the part that is known, plus
    what the trend predicts of the rest; a donor adds its row of `lent`. The last
    columns of both are the trend's regressors, whose coefficients are held at zero: the information
    in them says how the fit would move with the trend's slopes.

    Attributes
    ----------
    seen
        The validated rows.
    borrowers, borrowed
        The other rows by node, and the weight of each in it.
    facts
        How the background was used, in words.
    """

    subjects: Subjects
    seen: Indices
    nodes: Nodes
    lent: Floats
    trend: Trend
    has_kernel: bool
    borrowers: Members
    borrowed: Floats
    facts: dict[str, str]

    def guess(self) -> Floats:
        rank = self.subjects.z.shape[1] - len(self.trend.slopes)
        return self.subjects.guess(self.seen, self.nodes.weights, rank)


def build_cohort(
    frame: Frame,
    law: Law,
    response: Response,
    z_seen: Floats,
    coordinates: Coordinates,
) -> Cohort:
    """Read what is known of everyone, and check it against who was validated."""
    phases, outcome, counts = frame.phases, response.outcome, response.counts
    method, bandwidth = frame.options["method"], frame.options["bandwidth"]
    assert phases
    validated, intervals = phases.validated, law.intervals(outcome.y)
    seen, costly = np.flatnonzero(validated), phases.columns(frame.design)
    background = read_background(frame, phases, law, intervals, counts)
    cells = background.cells.codes
    nodes = gather_nodes(cells.astype(np.float64), intervals, law.n_intervals, validated, counts)
    facts = _describe(background, law)

    known, values = np.empty((len(counts), 0)), frame.x[np.ix_(seen, costly)]
    if background.columns and method != "weighted" and costly.any() and not validated.all():
        known = np.column_stack(list(background.columns.values()))
        known -= known[seen].mean(axis=0)
    trend = fit_trend(known[seen], values, cells[seen], nodes.weights)
    if has_kernel := trend.slopes.size > 0:
        direction, correlation = trend.direction(~frame.penalised[costly])
        index, fraction = known @ direction, nodes.counts.sum() / counts.sum()
        places, n_nodes = kernel_places(
            index,
            cells,
            validated,
            counts,
            lambda sizes: bandwidth or default_bandwidth(sizes, fraction, correlation),
        )
        nodes = gather_nodes(places, intervals, law.n_intervals, validated, counts)
        known = np.column_stack([known, bend(index, seen, counts)])
        trend = fit_trend(known[seen], values, cells[seen], nodes.weights)
        facts["Kernel"] = f"{n_nodes.sum()} nodes, over {', '.join(background.continuous)}"
    needs_design = method == "weighted" or has_kernel or (method == "estimated" and costly.any())
    if needs_design and frame.options["safeguards"] and not validated.all():
        suspects = {} if law.is_categorical else {frame.response_name: outcome.y}
        suspects |= background.columns
        check_selection(suspects, nodes.home, validated, counts, frame.response_name)

    transform, rank, centre = coordinates.transform, coordinates.basis.rank, values.mean(axis=0)
    regressors = known @ trend.whitening
    z = np.empty((len(counts), rank + len(trend.slopes)))
    z[:, :rank] = frame.x[:, ~costly] @ transform[~costly]
    z[:, :rank] += centre @ transform[costly] - coordinates.origin
    if has_kernel:
        z[:, :rank] += regressors @ (trend.slopes @ transform[costly])
        z[:, rank:] = regressors
    z[seen, :rank], z[seen, rank:] = z_seen, 0
    detrended = (values - centre - regressors[seen] @ trend.slopes) @ transform[costly]
    lent = np.hstack([np.zeros((len(seen), law.n_own)), detrended, -regressors[seen]])
    trend = replace(trend, residuals=trend.residuals @ transform[costly])
    borrowers = nodes.borrowers
    borrowed = borrowers.shares * counts[borrowers.rows]
    if not background.columns:
        borrowers, borrowed = _merged(borrowers, borrowed, outcome.y)
    subjects = Subjects(law, z, outcome.y, intervals, outcome.offset, counts)
    return Cohort(subjects, seen, nodes, lent, trend, has_kernel, borrowers, borrowed, facts)


def _merged(members: Members, weights: Floats, y: Floats) -> tuple[Members, Floats]:
    """Where a cell settles the whole design, its rows with the same outcome are one."""
    outcomes, distinct = rank(y[members.rows])
    if 2 * len(distinct) >= len(outcomes):
        return members, weights
    codes, keys = rank((members.groups * len(distinct) + outcomes).astype(np.float64))
    chosen = np.empty(len(keys), dtype=np.intp)
    chosen[codes] = np.arange(len(codes))
    bounds = np.sort(chosen).searchsorted(members.bounds)
    kept = replace(members, rows=members.rows[chosen], groups=members.groups[chosen], bounds=bounds)
    return replace(kept, shares=members.shares[chosen]), tally(codes, weights)


def _describe(background: Background, law: Law) -> dict[str, str]:
    cuts = f" cut at {', '.join(map('{:.6g}'.format, law.cuts))}" * bool(len(law.cuts))
    outcome = [f"the outcome{cuts}"] * (law.n_intervals > 1)
    return {"Strata": " by ".join(outcome + background.names) or "none"}
