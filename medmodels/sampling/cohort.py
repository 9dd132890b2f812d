"""A two-phase study, laid out for its likelihoods."""

from dataclasses import dataclass, replace

import numpy as np

from medmodels.formula import Frame, Response
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.numerics.ranking import rank
from medmodels.sampling.checks import Choice, check_covariates, check_outcome
from medmodels.sampling.donors import Members, Nodes, default_bandwidth, gather_nodes, kernel_places
from medmodels.sampling.law import Law
from medmodels.sampling.strata import Background, read_background
from medmodels.sampling.subjects import Coordinates, Subjects
from medmodels.sampling.trend import Trend, bend, fit_trend


@dataclass(frozen=True)
class Cohort:
    """The working design, split between the rows and the donors that complete them.

    A validated row has its whole design in `subjects`. Another has the part that is known, plus
    what the trend predicts of the rest; a donor adds its row of `lent`. The last columns of both
    are the trend's regressors, whose coefficients are held at zero: the information in them
    says how the fit would move with the trend's slopes.

    Attributes
    ----------
    seen
        The validated rows.
    borrows
        Whether the estimator has any use for donors.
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
    borrows: bool
    borrowers: Members
    borrowed: Floats
    facts: dict[str, str]

    def guess(self) -> Floats:
        rank = self.subjects.z.shape[1] - len(self.trend.slopes)
        return self.subjects.guess(self.seen, self.nodes.weights, rank)


def build_cohort(
    frame: Frame, law: Law, response: Response, z_seen: Floats, coordinates: Coordinates
) -> Cohort:
    """Read what is known of everyone, and check it against who was validated."""
    phases, outcome, counts = frame.phases, response.outcome, response.counts
    method, bandwidth = frame.options["method"], frame.options["bandwidth"]
    assert phases
    validated, intervals = phases.validated, law.intervals(outcome.y)
    seen, costly = np.flatnonzero(validated), phases.columns(frame.design)
    background = read_background(frame, phases, law, intervals, counts)
    cells, facts = background.cells.codes, _describe(background, law)
    nodes = gather_nodes(cells.astype(np.float64), intervals, law.n_intervals, validated, counts)
    borrows = method != "weighted" and bool(costly.any()) and not validated.all()

    known, values = np.empty((len(counts), 0)), frame.x[np.ix_(seen, np.flatnonzero(costly))]
    if borrows and background.columns:
        known = background.regressors(seen, counts)
    trend = fit_trend(known[seen], values, cells[seen], nodes.weights)
    if has_kernel := trend.slopes.size > 0:
        direction, correlation = trend.direction(~frame.penalised[costly])
        index, fraction = known @ direction, nodes.counts.sum() / counts.sum()
        widths = bandwidth or default_bandwidth(
            tally(cells[seen], nodes.counts), fraction, correlation
        )
        places, n_nodes = kernel_places(index, cells, validated, counts, widths)
        nodes = gather_nodes(places, intervals, law.n_intervals, validated, counts)
        known = np.column_stack([known, bend(index, seen, counts)])
        trend = fit_trend(known[seen], values, cells[seen], nodes.weights)
        if not trend.needs_last(~frame.penalised[costly], nodes.counts):  # its noise would do harm
            known = known[:, :-1]
            trend = fit_trend(known[seen], values, cells[seen], nodes.weights)
        facts["Kernel"] = f"{n_nodes} nodes, over {', '.join(background.continuous)}"

    transform, centre = coordinates.transform, values.mean(axis=0)
    regressors, to_working = known @ trend.whitening, transform[costly]
    predicted = frame.x[:, ~costly] @ transform[~costly] + (
        centre @ to_working - coordinates.origin
    )
    if has_kernel:
        predicted += regressors @ (trend.slopes @ to_working)
    detrended = (values - centre - regressors[seen] @ trend.slopes) @ to_working
    lent = np.hstack([np.zeros((len(seen), law.n_own)), detrended, -regressors[seen]])
    predicted[seen], regressors[seen] = z_seen, 0
    z = np.ascontiguousarray(np.hstack([predicted, regressors]))
    del known, predicted, regressors
    subjects = Subjects(law, z, outcome.y, intervals, outcome.offset, counts)

    # Maximum likelihood in cells alone is right however the rows were chosen.
    is_exempt = validated.all() or (method == "ml" and not has_kernel)
    if frame.options["safeguards"] and (borrows or method == "weighted") and not is_exempt:
        choice = Choice(nodes.home, validated, counts)
        check_outcome(choice, subjects, frame.response_name, "Who was validated")
        check_covariates(choice, background.columns)

    borrowers = nodes.borrowers
    borrowed = borrowers.shares * counts[borrowers.rows]
    if not background.columns:
        borrowers, borrowed = _merged(borrowers, borrowed, outcome.y)
    trend = replace(trend, residuals=trend.residuals @ to_working)
    return Cohort(
        subjects, seen, nodes, lent, trend, has_kernel, borrows, borrowers, borrowed, facts
    )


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
