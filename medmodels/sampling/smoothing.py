"""How much to penalise a spline, when the information H is not the variance J of the score.

Near a fit, let h be the eigenvalues of H for the spline's curvature, once the other parameters are
partialled out, and j the score's variances along them. A prior variance tau^2 on the curvature
makes the unpenalised score t normal with variance h^2 tau^2 + j. Under that prior, the penalty with
the least squared error satisfies

    penalty * tau^2 = sum(h j / (h + penalty)^3) / sum(h^2 / (h + penalty)^3),

a design effect that is 1 where J = H. The penalty chosen is the one whose tau^2 makes t most
likely. Where J = H this is the restricted likelihood of the working model (Wood, 2017, chapter 6).
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from medmodels.formula import Spline
from medmodels.numerics.arrays import Floats
from medmodels.sampling.maximum import Likelihood, Maximum, efficient_scores

_FIRST_DF = 4
_SETTLED = 2e-3  # degrees of freedom
_MAX_ROUNDS = 20
_CANDIDATES = 400


class Smooth(NamedTuple):
    """A spline's penalty is ``multiplier * weights @ coef**2``, with the chapter's lambda.

    `doubt` is what the error in a chosen multiplier adds to the covariance of the parameters.
    """

    spline: Spline
    weights: Floats
    multiplier: float = 0.0
    df: float = np.nan
    design_effect: float = 1.0
    doubt: Floats | float = 0.0


class _Spectrum(NamedTuple):
    h: Floats
    j: Floats
    t: Floats
    directions: Floats  # in which the parameters move with each component

    def df(self, penalties: Floats) -> Floats:
        return np.asarray(1 + (self.h / (self.h + penalties[:, None])).sum(axis=1))

    def design_effects(self, penalties: Floats) -> Floats:
        weights = self.h * (self.h.max() / (self.h + penalties[:, None])) ** 3
        return np.asarray((weights @ self.j) / (weights @ self.h))

    def choose(self, df: float | None) -> float:
        """The penalty that gives `df`, or else the most likely one."""
        penalties = self._candidates()
        logs = np.log(penalties)
        if df is not None:
            return float(np.exp(np.interp(-df, -self.df(penalties), logs)))
        misfit = self._misfit(self.design_effects(penalties) / penalties)
        if not 0 < (best := int(misfit.argmin())) < _CANDIDATES - 1:
            return float(penalties[best])
        before, at, after = misfit[best - 1 : best + 2]
        nudge = (before - after) / (2 * (before - 2 * at + after) + 1e-300)
        return float(np.exp(logs[best] + nudge * (logs[1] - logs[0])))

    def doubt(self, chosen: float) -> Floats:
        """The further squared error of a fit, on average over tau (Kass and Steffey, 1989)."""
        penalties = np.append(self._candidates(), chosen)
        noises, sums = penalties * self.design_effects(penalties), self.h + penalties[:, None]
        priors = (noises / penalties**2)[:-1]
        misfit = self._misfit(priors)
        weights = np.exp((misfit.min() - misfit) / 2) * np.sqrt(priors)  # flat in tau
        weights /= weights.sum()
        fits, variances = self.t / sums, (self.j + noises[:, None]) / sums**2
        gaps, wider = fits[:-1] - fits[-1], weights @ variances[:-1] - variances[-1]
        further = (gaps.T * weights) @ gaps + np.diag(np.maximum(wider, 0))
        return np.asarray(self.directions.T @ further @ self.directions)

    def _candidates(self) -> Floats:
        ends = np.log(self.h.min()) - 8, np.log(self.h.max()) + 10
        return np.exp(np.linspace(*ends, _CANDIDATES))

    def _misfit(self, priors: Floats) -> Floats:
        """Minus twice the log-likelihood of t, for each tau^2."""
        spreads = self.h**2 * priors[:, None] + self.j
        return np.asarray((np.log(spreads) + self.t**2 / spreads).sum(axis=1))


def penalty_of(smooths: Mapping[str, Smooth], size: int, as_noise: bool = False) -> Floats:
    """The diagonal that the penalties add to the information or, as priors, to its variance."""
    total = np.zeros(size)
    for smooth in smooths.values():
        total += 2 * smooth.multiplier * smooth.weights * (smooth.design_effect if as_noise else 1)
    return total


def maximise_smooth(
    likelihood: Likelihood,
    start: Floats,
    smooths: Mapping[str, Smooth],
    excess: Callable[[Floats], Floats] | None,
) -> tuple[Maximum, dict[str, Smooth]]:
    """Alternate between the fit and the penalties. `excess` gives J - H at a fit.

    Without it the penalties stay at a first guess, which is enough for the start of another fit.
    """
    size = len(start)
    if not smooths:
        return likelihood.maximise(start), {}
    information = likelihood.evaluate(start)[2][:size, :size]
    current = _tuned(smooths, information, information, np.zeros(size), _FIRST_DF)
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        penalty = penalty_of(current, size)
        fit = likelihood.maximise(start, penalty)
        coef = fit.solution.coef
        start = coef if fit.solution.converged else start  # from afar, a drift would go unseen
        if excess is None or not np.isfinite(fit.bread).all():
            break
        information = fit.information - np.diag(penalty)
        state = information, information + excess(coef), fit.information @ coef
        current, proposed = _tuned(current, *state, keep=True), _tuned(current, *state)
        changes = [abs(proposed[label].df - smooth.df) for label, smooth in current.items()]
        if max(changes) < _SETTLED or not rounds_left:
            break
        current = proposed
    return fit, current


def _tuned(
    smooths: Mapping[str, Smooth],
    information: Floats,
    variance: Floats,
    score: Floats,
    df: float | None = None,
    keep: bool = False,
) -> dict[str, Smooth]:
    """Choose each penalty in turn, unless told to `keep` it, and describe it."""
    tuned = dict(smooths)
    for label, smooth in smooths.items():
        others = {name: other for name, other in tuned.items() if name != label}
        spectrum = _spectrum(
            smooth.weights,
            information + np.diag(penalty_of(others, len(score))),
            variance + np.diag(penalty_of(others, len(score), as_noise=True)),
            score,
        )
        multiplier = smooth.multiplier if keep else smooth.spline.penalty
        if multiplier is None:
            multiplier = spectrum.choose(smooth.spline.df or df) / 2
        at = np.array([2 * multiplier])
        is_chosen = smooth.spline.penalty is None and smooth.spline.df is None
        tuned[label] = smooth._replace(
            multiplier=multiplier,
            df=float(spectrum.df(at)[0]),
            design_effect=float(spectrum.design_effects(at)[0]),
            doubt=spectrum.doubt(2 * multiplier) if keep and is_chosen else 0.0,
        )
    return tuned


def _spectrum(weights: Floats, information: Floats, variance: Floats, score: Floats) -> _Spectrum:
    own = weights > 0
    partial = efficient_scores(information, own) / np.sqrt(weights[own])[:, None]
    h, vectors = np.linalg.eigh(partial @ information @ partial.T)
    partial = vectors.T @ partial
    # A mixture need not be concave along a direction that only the penalty holds.
    floor = 1e-13 * np.abs(h).max()
    excess = np.vecdot(partial @ variance, partial) - h
    h = np.maximum(np.abs(h), floor)
    return _Spectrum(h, h + np.maximum(excess, 0), partial @ score, partial)
