"""The law of the time from infection to AIDS, known or uncertain."""

from dataclasses import dataclass
from typing import Any

from medmodels.errors import DataError, positive


@dataclass(frozen=True)
class IncubationPrior:
    """A prior on the incubation law, about a likeliest one.

    The log of the incubation time is shifted and stretched. About a Weibull law, these are
    log-normal priors on its median and its shape.

    Parameters
    ----------
    law : frozen SciPy distribution
        The likeliest law.
    median_sd : float
        The standard deviation of the log of the median: 0.1 puts it within about 20%.
    spread_sd : float
        That of the log of the log time's spread.

    Examples
    --------
    >>> import medmodels as mm
    >>> from scipy.stats import weibull_min
    >>> mm.IncubationPrior(weibull_min(2.5, scale=135), median_sd=0.15).spread_sd
    0.1
    """

    law: Any
    median_sd: float = 0.1
    spread_sd: float = 0.1

    def __post_init__(self) -> None:
        check_law(self.law)
        for name in ("median_sd", "spread_sd"):
            if positive(name, getattr(self, name)) > 0.5:
                raise DataError(
                    f"{name} is on the log scale, and may be 0.5 at most: counts of cases cannot "
                    "make up for a vague prior on the incubation time."
                )


def check_law(law: Any) -> float:
    """Refuse what is no law of a positive time, and return its median."""
    example = "such as scipy.stats.weibull_min(2.5, scale=135) for months"
    if law is None:
        raise DataError(
            "incubation= is required. Cases are infections delayed by the incubation time, so "
            "their counts cannot tell few early infections with a long one from many late ones "
            f"with a short one. Give a law from cohort studies, in the units of time, {example}."
        )
    if not (hasattr(law, "dist") and hasattr(law, "pdf")):
        raise DataError(f"incubation must be a frozen continuous SciPy distribution, {example}.")
    median = law.median()
    if median.shape or not (0 < median < float("inf") and law.cdf(0) < 1e-6):
        raise DataError(f"incubation must be one valid law of a positive time, {example}.")
    return float(median)
