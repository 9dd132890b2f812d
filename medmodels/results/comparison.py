"""What it takes to compare fits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import Frame, RandomTerm
from medmodels.numerics.arrays import Floats
from medmodels.results.likelihood import information_criteria

if TYPE_CHECKING:
    from medmodels.results.base import Results


class Spread(NamedTuple):
    """A model of the errors' variances, in words.

    It lies within those that have more `freedoms`, unless they have other `premises`: the order
    and the spacing of visits, where those matter.
    """

    words: str = ""
    freedoms: frozenset[str] = frozenset()
    premises: frozenset[bytes] = frozenset()

    def lies_within(self, other: Spread) -> bool:
        if self.premises and not other.premises <= self.premises:
            return False
        return self.words == other.words or self.freedoms < other.freedoms


class Criteria(NamedTuple):
    """Under each name, a value for each of some fits; NaN if it has none."""

    values: dict[str, list[float]]
    notes: list[str]


class Comparable(NamedTuple):
    """What a fit offers to a test between fits.

    Attributes
    ----------
    kind
        Fits compare only with those of the same kind, which this describes.
    response
        The vectors that must be the same in them.
    size
        The sample size in BIC.
    deviance, scale
        For an F test, where the scale is estimated by moments; else the scale is 0.
    is_robust
        Whether only the covariance can be trusted, and not the likelihood.
    shortfall
        What `llf` would gain if its scale were estimated by maximum likelihood.
    x, random
        The columns and random terms by which to judge nesting, if not the frame's.
    llf_at
        With a scale, the log-likelihood of a fit that has another deviance.
    measure
        What `llf` is the likelihood of, if fits of other kinds can have the same.
    """

    kind: str
    response: Sequence[Floats]
    n_params: float
    size: int
    llf: float = np.nan
    deviance: float = np.nan
    scale: float = 0.0
    is_robust: bool = False
    is_restricted: bool = False
    has_baseline: bool = False
    has_theta: bool = False
    nagq: int = 0
    shortfall: float = 0.0
    x: Floats | None = None
    random: tuple[RandomTerm, ...] = ()
    llf_at: Callable[[float], float] | None = None
    spread: Spread = Spread()
    measure: str = ""


def offered(fit: Results, unrestricted: bool = False) -> Comparable | None:
    """None for a fit that cannot be compared with others."""
    try:
        return fit._comparable(unrestricted)
    except DataError:
        return None


def check_same_rows(frames: Sequence[Frame]) -> None:
    for frame in frames[1:]:
        if not frame.rows.same_as(frames[0].rows):
            columns = sorted(set(frame.rows.incomplete) ^ set(frames[0].rows.incomplete))
            cause = f", because of missing values in {listing(columns)}" if columns else ""
            raise DataError(
                f"The fits use different rows{cause}. Fit them all to one frame of complete rows."
            )


def check_same_data(frames: Sequence[Frame], responses: Sequence[Sequence[Floats]]) -> None:
    """Refuse fits that differ in their rows, or in the vectors that make up their responses."""
    check_same_rows(frames)
    for frame, response in zip(frames[1:], responses[1:], strict=True):
        if len(response) != len(responses[0]) or not all(
            map(np.array_equal, response, responses[0], strict=True)
        ):
            raise DataError(
                f"The fits differ in their response ({frames[0].response_name}, "
                f"{frame.response_name}) or its weights, so they cannot be compared."
            )


def on_one_footing(fits: Sequence[Results]) -> tuple[list[Comparable], str]:
    """What fits to the same data offer, with REML only where it compares; and a note on that."""
    parts = [fit._comparable() for fit in fits]
    check_same_data([fit._frame for fit in fits], [part.response for part in parts])
    note = "REML" if any(part.is_restricted for part in parts) else ""
    is_alike = (
        part.is_restricted
        and part.kind == parts[0].kind
        and _same_design(fit._frame, fits[0]._frame)
        for fit, part in zip(fits, parts, strict=True)
    )
    if note and not all(is_alike):
        parts, note = [fit._comparable(unrestricted=True) for fit in fits], "refitted by ML"
    if len({part.nagq for part in parts} - {0}) > 1:
        raise DataError("The fits differ in nagq or method, whose error would enter the test.")
    return parts, note


def likelihood_criteria(fits: Sequence[Results]) -> Criteria:
    """The log-likelihood, AIC and BIC of those of the fits that have them."""
    offers = {i: p for i, fit in enumerate(fits) if (p := offered(fit)) and np.isfinite(p.llf)}
    if len({part.measure or part.kind for part in offers.values()}) > 1:
        return Criteria({}, ["No AIC is shown: these likelihoods are not of the same thing."])
    if not offers:
        return Criteria({}, [])
    parts, footing = on_one_footing([fits[i] for i in offers])
    sizes, table = {part.size for part in parts}, np.full((3, len(fits)), np.nan)
    for i, part in zip(offers, parts, strict=True):
        table[:, i] = part.llf, *information_criteria(part.llf, part.n_params, max(sizes)).values()
    notes = [f"The likelihoods are those of the fits {footing.replace('REML', 'by REML')}."]
    notes = notes * bool(footing) + [f"BIC's sample size is {max(sizes)}."] * (len(sizes) > 1)
    return Criteria(dict(zip(("Log-likelihood", "AIC", "BIC"), table.tolist(), strict=True)), notes)


def _same_design(first: Frame, second: Frame) -> bool:
    names = first.design.names
    if sorted(names) != sorted(second.design.names):
        return np.array_equal(first.x, second.x)
    return np.array_equal(first.x, second.x[:, [second.design.names.index(n) for n in names]])
