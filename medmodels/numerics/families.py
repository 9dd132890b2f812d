"""Response families and links, by name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from medmodels.errors import DataError, checked_options, choose, positive, spelled
from medmodels.numerics._families import Link, Variance
from medmodels.numerics.arrays import Floats

_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda mu: mu,
    "log": np.log,
    "logit": lambda mu: np.log(mu / (1 - mu)),
    "probit": special.ndtri,
    "cloglog": lambda mu: np.log(-np.log1p(-mu)),
    "cauchit": lambda mu: np.tan(np.pi * (mu - 0.5)),
    "inverse": lambda mu: 1 / mu,
    "inverse_squared": lambda mu: 1 / mu**2,
    "sqrt": np.sqrt,
}
PROBABILITY_LINKS = ("logit", "probit", "cloglog", "cauchit")

_VARIANCES = {
    "constant": Variance.CONSTANT,
    "mu(1-mu)": Variance.BINOMIAL,
    "mu": Variance.MU,
    "mu^2": Variance.MU_SQUARED,
    "mu^3": Variance.MU_CUBED,
}
_CANONICAL_LINKS = {
    Variance.CONSTANT: "identity",
    Variance.BINOMIAL: "logit",
    Variance.MU: "log",
    Variance.MU_SQUARED: "inverse",
    Variance.MU_CUBED: "inverse_squared",
}


@dataclass(frozen=True)
class Family:
    """A variance function with a link and, unless it is a quasi family, a likelihood."""

    name: str
    variance: Variance
    link: str
    theta: float | None = None

    @property
    def is_quasi(self) -> bool:
        return self.name.startswith("quasi")

    @property
    def has_unit_scale(self) -> bool:
        """Whether the mean alone fixes the variance."""
        return self.name in ("binomial", "poisson", "negative_binomial")

    @property
    def is_canonical(self) -> bool:
        return _CANONICAL_LINKS.get(self.variance) == self.link

    @cached_property
    def link_code(self) -> Link:
        return Link[self.link.upper()]

    def apply_link(self, mu: Floats) -> Floats:
        """The linear predictor at each mean; not finite outside the link's domain."""
        with np.errstate(all="ignore"):
            return _LINKS[self.link](mu)

    def log_variance_slopes(self, mu: Floats) -> Floats:
        """V'(mu) / V(mu)."""
        if self.variance == Variance.BINOMIAL:
            return np.asarray(1 / mu - 1 / (1 - mu).clip(1e-300))
        if self.variance == Variance.NEGATIVE_BINOMIAL:
            return 1 / mu + 1 / (mu + (self.theta or np.inf))
        power = {Variance.MU: 1, Variance.MU_SQUARED: 2, Variance.MU_CUBED: 3}.get(self.variance)
        return power / mu if power else 0 * mu

    def __str__(self) -> str:
        variance = next((name for name, v in _VARIANCES.items() if v == self.variance), "")
        detail = f" with variance {variance}" if self.name == "quasi" else ""
        return f"{self.name.replace('_', ' ')}{detail}, {self.link.replace('_', ' ')} link"


FAMILIES = {
    family.name: family
    for family in (
        Family("gaussian", Variance.CONSTANT, "identity"),
        Family("binomial", Variance.BINOMIAL, "logit"),
        Family("poisson", Variance.MU, "log"),
        Family("negative_binomial", Variance.NEGATIVE_BINOMIAL, "log"),
        Family("gamma", Variance.MU_SQUARED, "inverse"),
        Family("inverse_gaussian", Variance.MU_CUBED, "inverse_squared"),
        Family("quasibinomial", Variance.BINOMIAL, "logit"),
        Family("quasipoisson", Variance.MU, "log"),
        Family("quasi", Variance.CONSTANT, "identity"),
    )
}

# R's and statsmodels' spellings, once case and punctuation are taken out.
_FAMILY_SPELLINGS = {name.replace("_", ""): name for name in FAMILIES} | {
    "negbin": "negative_binomial",
    "normal": "gaussian",
}
_LINK_SPELLINGS = {name.replace("_", ""): name for name in _LINKS} | {
    "1mu2": "inverse_squared",
    "inversepower": "inverse",
    "cauchy": "cauchit",
}


@checked_options
def negative_binomial(theta: float, link: str = "log") -> Family:
    """The negative binomial family with a known shape, whose variance is ``mu + mu^2 / theta``.

    To estimate the shape, give the name instead: ``family="negative_binomial"``.

    Parameters
    ----------
    theta : float
        The shape. statsmodels' ``alpha`` is its reciprocal.
    link : str
        The link.

    Returns
    -------
    Family
        A value for the ``family`` option of `glm` and `gee`.

    Examples
    --------
    >>> import medmodels as mm
    >>> quine = mm.datasets.load("quine")
    >>> mm.glm("Days ~ Eth", quine, family=mm.negative_binomial(theta=2)).theta
    2.0
    """
    family = replace(FAMILIES["negative_binomial"], theta=positive("theta", theta))
    return resolve_family(family, link)


@checked_options
def quasi(variance: str = "constant", link: str = "identity") -> Family:
    """A quasi-likelihood family: a variance function and a link, with the scale estimated.

    Parameters
    ----------
    variance : {"constant", "mu(1-mu)", "mu", "mu^2", "mu^3"}
        The variance as a function of the mean.
    link : str
        The link.

    Returns
    -------
    Family
        A value for the ``family`` option of `glm` and `gee`.

    Examples
    --------
    >>> import medmodels as mm
    >>> quine = mm.datasets.load("quine")
    >>> fit = mm.glm("Days ~ Eth", quine, family=mm.quasi("mu^2", link="log"))
    >>> print(fit.family)
    quasi with variance mu^2, log link
    """
    code = _VARIANCES[choose("variance", variance, _VARIANCES)]
    return resolve_family(replace(FAMILIES["quasi"], variance=code), link)


def resolve_family(family: Any, link: str | None) -> Family:
    """The family that a name or a statsmodels object stands for, with `link` if one is given."""
    if isinstance(family, str):
        family = FAMILIES[spelled("family", family, _FAMILY_SPELLINGS)]
    elif type(family).__module__.startswith("statsmodels.") and hasattr(family, "link"):
        alpha = getattr(family, "alpha", None)
        family = resolve_family(type(family).__name__, type(family.link).__name__)
        family = replace(family, theta=None if alpha is None else 1 / positive("alpha", alpha))
    elif not isinstance(family, Family):
        raise DataError(f"family must be a name or a statsmodels family object, not {family!r}.")
    if link is not None:
        family = replace(family, link=spelled("link", link, _LINK_SPELLINGS))
    if family.link in PROBABILITY_LINKS and not (
        family.variance in (Variance.BINOMIAL, Variance.CONSTANT) or family.name == "quasi"
    ):
        raise DataError(f"The {family.link} link is for probabilities, not for {family.name} data.")
    assert isinstance(family, Family)
    return family
