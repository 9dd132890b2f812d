"""The covariance structures of repeated measures.

In every one, an entry is a product of powers of a few factors: standard deviations, correlations or
the entry itself. So one rule gives all the derivatives. Each factor is a function of one parameter.
But for "us", these are the functions of R's mmrm, on which its Kenward-Roger adjustment depends.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from medmodels.errors import DataError
from medmodels.mixed.patterns import Pairs
from medmodels.mixed.schedule import Schedule
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.basis import working_matrix

MAX_PARAMETERS = 1_500
_MAX_POWERS = 50_000_000
_UNEQUAL = 4  # a ratio of variances


class Form(NamedTuple):
    """`correlations` is "equal", "decay", "by lag", "by step" or "free"."""

    title: str
    correlations: str
    by_visit: bool = False  # whether the variances are

    @property
    def has_lags(self) -> bool:
        return self.correlations in ("decay", "by lag")

    @property
    def freedoms(self) -> frozenset[str]:
        within = {
            "by lag": ["equal", "decay"],
            "by step": ["decay"],
            "free": ["equal", "decay", "distance", "by lag", "by step"],
        }
        own = [self.correlations, *within.get(self.correlations, [])]
        return frozenset(own + ["variances"] * self.by_visit)


FORMS = {
    "us": Form("unstructured", "free", True),
    "cs": Form("compound symmetry", "equal"),
    "csh": Form("heterogeneous compound symmetry", "equal", True),
    "ar1": Form("AR(1)", "decay"),
    "ar1h": Form("heterogeneous AR(1)", "decay", True),
    "toep": Form("Toeplitz", "by lag"),
    "toeph": Form("heterogeneous Toeplitz", "by lag", True),
    "ad": Form("ante-dependence", "by step"),
    "adh": Form("heterogeneous ante-dependence", "by step", True),
    "sp_exp": Form("spatial exponential", "distance"),
}


class Kind(IntEnum):
    """What a factor is, and so how it follows from its parameter t."""

    SD = 0  # exp(t)
    ENTRY = 1  # t
    CORRELATION = 2  # t / sqrt(1 + t^2)
    EQUAL = 3  # logistic, from -1 / (visits - 1) to 1
    POSITIVE = 4  # logistic


_KINDS = {"equal": Kind.EQUAL, "distance": Kind.POSITIVE}


class Point(NamedTuple):
    """The `entries`, and each factor's first and second derivative over the factor itself."""

    powers: Floats
    factors: Floats
    entries: Floats
    first: Floats
    second: Floats

    @property
    def jacobian(self) -> Floats:
        return self.powers * self.first[:, None] * self.entries

    def curvature(self, weights: Floats) -> Floats:
        """The Hessian of ``weights @ entries``."""
        slopes, sizes = self.powers * self.first[:, None], weights * self.entries
        hessian = (slopes * sizes) @ slopes.T
        np.fill_diagonal(hessian, self._pure @ sizes)
        return np.asarray(hessian)

    def bend(self, cov: Floats) -> Floats:
        """For each entry, the sum of its Hessian's products with `cov`."""
        slopes, variances = self.powers * self.first[:, None], cov.diagonal()
        mixed = ((cov - np.diag(variances)) @ slopes * slopes).sum(axis=0)
        return np.asarray(self.entries * (mixed + variances @ self._pure))

    @property
    def _pure(self) -> Floats:
        """The diagonal is kept apart, as it would cancel where a factor is near zero."""
        return self.powers * ((self.powers - 1) * self.first[:, None] ** 2 + self.second[:, None])


@dataclass(frozen=True)
class Covariance:
    """A structure, with a parameter for each group's factors that the `pairs` involve."""

    form: Form
    schedule: Schedule
    n_groups: int
    pairs: Pairs

    def __post_init__(self) -> None:
        m, form = len(self.schedule), self.form
        own = {"free": m * (m - 1) // 2, "by lag": m - 1, "by step": m - 1}.get(
            form.correlations, 1
        )
        size = self.n_groups * (own + (m if form.by_visit else 1))
        if size > MAX_PARAMETERS or size * len(self.pairs.groups) > _MAX_POWERS:
            raise DataError(
                f"{self.schedule.visits.name} has {m:,} distinct values, which gives the "
                f"{form.title} covariance {size:,} parameters: too many. Use the planned visit, or "
                "sp_exp."
            )

    @cached_property
    def names(self) -> list[tuple[int, str]]:
        """Each parameter's group and name."""
        names = [name for _ in range(self.n_groups) for name, _ in self._factors]
        for last, combination in zip(np.flatnonzero(~self._used), self._unknown.T, strict=True):
            if (first := np.flatnonzero(combination)[0]) < last:
                names[first] += f" * {names[last]}"
        return [(j // len(self._factors), names[j]) for j in np.flatnonzero(self._used).tolist()]

    @cached_property
    def kinds(self) -> Indices:
        return np.tile([kind for _, kind in self._factors], self.n_groups)[self._used]

    @cached_property
    def powers(self) -> Floats:
        return self._all_powers[self._used]

    def at(self, theta: Floats, powers: Floats | None = None) -> Point:
        powers = self.powers if powers is None else powers
        t, floor = np.where(theta == 0, 1e-30, theta), self._floor
        square, share, rest = 1 + t * t, expit(t), expit(-t)
        equal = share * (1 + floor) - floor + 1e-30
        slope = (1 + floor) * share * rest / equal
        logs, signs, first, second = np.array(
            [
                [t, square, t / t, t / t],
                [np.log(np.abs(t)), t, 1 / t, 0 * t],
                [np.log(np.abs(t)) - np.log(square) / 2, t, 1 / (t * square), -3 / square**2],
                [np.log(np.abs(equal)), equal, slope, slope * (rest - share)],
                [log_expit(t), square, rest, rest * (rest - share)],
            ]
        )[self.kinds, :, np.arange(len(t))].T
        entries = np.exp(logs @ powers) * (1 - 2 * ((signs < 0) @ powers % 2))
        return Point(powers, np.copysign(np.exp(logs), signs), entries, first, second)

    def start(self, moments: Floats, frequencies: Floats) -> Floats:
        """Parameters with the variances in `moments`, and one correlation that suits them."""
        groups, later, earlier = self.pairs
        is_sd, is_variance = self.kinds == Kind.SD, later == earlier
        sds = np.ones((self.n_groups, len(self.schedule)))
        sds[groups[is_variance], later[is_variance]] = np.sqrt(moments[is_variance].clip(1e-12))
        products, weights = sds[groups, later] * sds[groups, earlier], frequencies * ~is_variance
        weights /= max(weights.sum(), 1)
        typical = np.clip(weights @ moments / (weights @ products + 1e-300), 0.05, 0.9)
        if self.form.correlations == "free":
            return np.asarray(products * np.where(is_variance, 1, typical))
        log_rho = np.log(typical) / (self.powers[~is_sd].sum(axis=0) @ weights or 1)
        rho, floor = np.exp(log_rho), self._floor
        theta = np.full(len(is_sd), rho / np.sqrt(-np.expm1(2 * log_rho)))
        theta[self.kinds == Kind.EQUAL] = logit((rho + floor) / (1 + floor))
        theta[self.kinds == Kind.POSITIVE] = log_rho - np.log(-np.expm1(log_rho))
        shares = self.powers[is_sd] * frequencies * is_variance
        theta[is_sd] = np.log(shares @ products / shares.sum(axis=1)) / 2
        return theta

    def turns(self, moments: Floats) -> list[Floats]:
        """Multipliers that take the parameters from one maximum towards where others may lie.

        A correlation can peak on each side of zero where one variance serves visits that differ in
        theirs, or where many lags are even.
        """
        variances, is_sd = moments[self.pairs.later == self.pairs.earlier], self.kinds == Kind.SD
        each = list(1 - 2 * np.eye(len(is_sd))[~is_sd])
        if self.form.correlations == "decay":
            return each if (np.diff(self.schedule.places[:, 0]) > 1).any() else []
        has_several = self.form.correlations in ("by lag", "by step") and not self.form.by_visit
        if not has_several or variances.max() < _UNEQUAL * variances.min():
            return []
        places = np.flatnonzero(self._used) % len(self._factors)
        return [np.where(is_sd, 1, (-1.0) ** places), np.where(is_sd, 1, -0.1), *each]

    def at_bound(self, theta: Floats) -> Mask:
        """The correlations that have come to the least value that their structure allows."""
        is_flat = self.at(theta).jacobian.max(axis=1) < 1e-9
        return np.asarray(np.isin(self.kinds, (Kind.EQUAL, Kind.POSITIVE)) & is_flat)

    def matrices(self, theta: Floats) -> Floats:
        """Each group's. An entry is NaN if no subject informs one of its factors."""
        m = len(self.schedule)
        if self.n_groups * m * m * len(self._used) > _MAX_POWERS:
            raise DataError(f"The covariance has {m:,} rows. Read covariance_parameters instead.")
        groups, first, second = np.indices((self.n_groups, m, m)).reshape(3, -1)
        powers = self._powers_of(
            Pairs(groups, np.maximum(first, second), np.minimum(first, second))
        )
        entries = self.at(theta, powers[self._used]).entries
        is_known = (np.abs(self._unknown.T @ powers) < 1e-6).all(axis=0)
        if self.form.correlations == "by lag":
            is_known &= np.isin(self.schedule.distances(first, second), [0, *self._lags])
        return np.where(is_known, entries, np.nan).reshape(-1, m, m)

    def bend(self, theta: Floats, spread: Floats) -> Floats:
        """As `Point.bend` in R's parameters, where ours have the covariance ``spread @ spread.T``.

        For "us", R has the logs of the Cholesky factor's diagonal, and its rows over that diagonal.
        """
        if self.form.correlations != "free":
            return self.at(theta).bend(spread @ spread.T)
        m, (groups, later, earlier) = len(self.schedule), self.pairs
        matrices = self.matrices(theta)
        if not (self._used.all() and (np.linalg.eigvalsh(matrices) > 0).all()):
            raise DataError(
                "ddf='kenward-roger-full' needs a complete, positive definite covariance. Use "
                "'kenward-roger'."
            )
        changes = np.empty((len(spread.T), *matrices.shape))
        changes[:, groups, later, earlier] = changes[:, groups, earlier, later] = spread.T
        root = np.linalg.cholesky(matrices)
        whitened = np.linalg.inv(root) @ changes @ np.linalg.inv(root).mT
        first = root @ (whitened * (np.tri(m) - np.eye(m) / 2))
        rates = whitened.diagonal(axis1=2, axis2=3)[..., None] / 2
        half = ((2 * rates * first - rates**2 * root) @ root.mT + first @ first.mT).sum(axis=0)
        return np.asarray((half + half.mT)[groups, later, earlier])

    @property
    def _floor(self) -> float:
        return 1 / max(len(self.schedule) - 1, 1)

    @cached_property
    def _lags(self) -> Floats:
        return np.unique(self.schedule.distances(*self.pairs[1:]))[1:]

    @cached_property
    def _factors(self) -> list[tuple[str, Kind]]:
        """Those of one group."""
        form, label, m = self.form, self.schedule.label, len(self.schedule)
        if form.correlations == "free":
            pairs = ((label(b), label(a)) for a in range(m) for b in range(a + 1))
            return [(f"var({a})" if a == b else f"cov({a}, {b})", Kind.ENTRY) for a, b in pairs]
        sds, names = [f"sd({label(a)})" for a in range(m)] if form.by_visit else ["sd"], ["cor"]
        if form.correlations == "by lag":
            names = [f"cor(lag {lag * (self.schedule.step or 1):g})" for lag in self._lags]
        elif form.correlations == "by step":
            names = [f"cor({label(a - 1)}, {label(a)})" for a in range(1, m)]
        kind = _KINDS.get(form.correlations, Kind.CORRELATION)
        return [(name, Kind.SD) for name in sds] + [(name, kind) for name in names]

    def _powers_of(self, pairs: Pairs) -> Floats:
        (groups, later, earlier), form = pairs, self.form
        powers = np.zeros((self.n_groups, len(self._factors), len(groups)))
        every, visits = np.arange(len(groups)), np.arange(len(self.schedule))[:, None]
        if form.correlations == "free":
            powers[groups, later * (later + 1) // 2 + earlier, every] = 1
            return powers.reshape(-1, len(groups))
        sds = 1.0 * (visits == later) + (visits == earlier) if form.by_visit else 2.0 + 0 * every
        lags = self.schedule.distances(later, earlier)
        own: Floats | Mask = later > earlier if form.correlations == "equal" else lags
        if form.correlations == "by lag":
            own = self._lags[:, None] == lags
        elif form.correlations == "by step":
            own = (earlier < visits[1:]) & (visits[1:] <= later)
        powers[groups, :, every] = np.vstack([sds, own]).T
        return powers.reshape(-1, len(groups))

    @cached_property
    def _all_powers(self) -> Floats:
        return self._powers_of(self.pairs)

    @cached_property
    def _unknown(self) -> Floats:
        """A column for each factor that is left out: a product of powers that no pair involves.

        Where a group lacks a visit, its steps to that visit and from it occur only together.
        """
        powers = self._all_powers
        if self.form.correlations == "by step":
            return working_matrix(powers.T, np.arange(powers.shape[1]))[1].null_space
        return np.asarray(np.eye(len(powers))[:, ~powers.any(axis=1)])

    @cached_property
    def _used(self) -> Mask:
        used = np.ones(len(self._unknown), dtype=bool)
        used[len(used) - 1 - (self._unknown[::-1] != 0).argmax(axis=0)] = False
        return used
