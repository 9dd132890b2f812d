"""The stochastic chain of an HIV epidemic."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, whole
from medmodels.numerics.arrays import Floats, as_numbers, random_stream
from medmodels.statespace._branching import simulate_epidemic
from medmodels.statespace.incubation import check_law

_MAX_STEPS = 1_200
_MAX_PEOPLE = 10**12
_STATES = ["susceptible", "infective", "infections", "cases"]


@dataclass(frozen=True, eq=False)
class EpidemicChain:
    """Susceptible people who become infected, and infected ones who develop AIDS (Tan, 2007).

    Time runs in steps, such as months. Someone infected in one step can fall ill from the next.

    Parameters
    ----------
    infection : array_like
        A susceptible person's chance of infection in each step. It does not depend on how many
        are infected, so this is no model of transmission.
    incubation : frozen SciPy distribution
        The time to AIDS, in steps.
    susceptible, infective : int
        The people at the start. The second are newly infected.
    death_susceptible, death_infective : float
        The chances of dying or leaving in a step, other than by AIDS.
    recruitment : float
        The mean of the newcomers that each person brings to their own class in a step. Their
        number is geometric.

    Examples
    --------
    >>> import medmodels as mm
    >>> from scipy.stats import weibull_min
    >>> chain = mm.EpidemicChain([0.001] * 120, weibull_min(2.5, scale=135), susceptible=25_000)
    >>> chain.simulate(10, seed=1).shape
    (1200, 4)
    """

    infection: Any
    incubation: Any
    _: KW_ONLY
    susceptible: int
    infective: int = 0
    death_susceptible: float = 0.0
    death_infective: float = 0.0
    recruitment: float = 0.0

    def __post_init__(self) -> None:
        check_law(self.incubation)
        infection = as_numbers("infection", self.infection)
        if infection.ndim != 1 or not 0 < len(infection) <= _MAX_STEPS:
            raise DataError(f"infection needs a chance for each of 1 to {_MAX_STEPS:,} steps.")
        object.__setattr__(self, "infection", infection)
        for name in ("infection", "death_susceptible", "death_infective", "recruitment"):
            chances = as_numbers(name, getattr(self, name))
            if chances.ndim and name != "infection":
                raise DataError(f"{name} must be one number, the same in every step.")
            if not np.all((chances >= 0) & (chances <= 1)):
                raise DataError(f"{name} is for one step, and must lie between 0 and 1.")
        if infection.max() + self.death_susceptible > 1:
            raise DataError("infection and death_susceptible must sum to 1 at most.")
        people = sum(whole(name, getattr(self, name), 0) for name in ("susceptible", "infective"))
        if np.log(people + 1) + len(infection) * np.log1p(self.recruitment) > np.log(_MAX_PEOPLE):
            raise DataError(f"The population could pass {_MAX_PEOPLE:,}. Check recruitment.")

    @checked_options
    def simulate(
        self, n: int = 1, *, seed: int | np.random.Generator | None = None
    ) -> pd.DataFrame:
        """Draw epidemics.

        Parameters
        ----------
        n : int
            How many.
        seed : int or numpy.random.Generator, optional
            For the draws.

        Returns
        -------
        DataFrame
            By path and step: the ``susceptible`` and ``infective`` after the step, and its
            ``infections`` and ``cases``.

        Examples
        --------
        >>> import medmodels as mm
        >>> from scipy.stats import expon
        >>> chain = mm.EpidemicChain([1, 0], expon(scale=10), susceptible=50)
        >>> chain.simulate(seed=1)["infections"].tolist()
        [50, 0]
        """
        steps, (onset, death) = len(self.infection), self._by_duration()
        paths = simulate_epidemic(
            *(self.susceptible, self.infective, self.infection, onset),
            *(self.death_susceptible, death, self.recruitment),
            whole("n", n, 1, 10**8 // steps),
            random_stream(seed),
        )
        index = pd.MultiIndex.from_product([range(n), range(steps)], names=["path", "step"])
        return pd.DataFrame(paths.reshape(-1, 4), index, _STATES)

    def moments(self) -> pd.DataFrame:
        """The exact ``mean`` and ``variance`` of what `simulate` gives, by step.

        Examples
        --------
        >>> import medmodels as mm
        >>> from scipy.stats import expon
        >>> chain = mm.EpidemicChain([0.5], expon(scale=10), susceptible=100)
        >>> chain.moments()["infections"]
              mean  variance
        step
        0     50.0      25.0
        """
        # People are independent, so it is enough to follow one of each class back from each step.
        n, (onset, death) = len(self.infection), self._by_duration()
        views, nothing = np.eye(4), np.zeros((2, 1, 4))
        # Each array has a mean and a variance, by duration or lag or step, of each of the states.
        by_duration, new = np.zeros((2, 2, n + 1, 4))
        by_duration[0], case = views[1], np.array([views[3:], nothing[0]])
        by_duration[0, 0] += views[2]
        for lag in range(n):
            new[:, lag] = by_duration[:, 0]
            chances = onset[: n - lag, None], death[: n - lag, None]
            by_duration = self._step_back(by_duration[:, 1:], nothing if lag else case, *chances)
        new[:, n] = by_duration[:, 0]
        spared = np.zeros((2, n, 4))
        spared[0] = views[0]
        for step in reversed(range(n)):
            risks = self.infection[step], self.death_susceptible
            spared[:, step:] = self._step_back(spared[:, step:], new[:, : n - step], *risks)
        found = np.moveaxis(self.susceptible * spared + self.infective * new[:, 1:], 0, -1)
        columns = pd.MultiIndex.from_product([_STATES, ["mean", "variance"]])
        return pd.DataFrame(found.reshape(n, -1), pd.RangeIndex(n, name="step"), columns)

    def _step_back(self, staying: Floats, moving: Floats, event: Any, death: Any) -> Floats:
        """The mean and variance of what one person leads to, from those a step later."""
        stay, rho = 1 - event - death, self.recruitment
        mean, variance = (stay + rho) * staying + event * moving
        variance += (stay * (1 - stay) + rho * (1 + rho)) * staying[0] ** 2
        variance += event * moving[0] * ((1 - event) * moving[0] - 2 * stay * staying[0])
        return np.array([mean, variance])

    def _by_duration(self) -> tuple[Floats, Floats]:
        """The chances of AIDS, and of death without it."""
        well = self.incubation.sf(np.arange(len(self.infection) + 1))
        onset = 1 - well[1:] / np.maximum(well[:-1], 1e-300)
        return onset, np.minimum(self.death_infective, 1 - onset)
