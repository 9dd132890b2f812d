"""Several chains of the No-U-Turn sampler, side by side.

They warm up in stages and share a metric. Each has its own random stream, and they meet only
between stages, so the draws do not depend on the number of threads.
"""

from collections.abc import Callable, Generator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
lazy from tqdm.auto import tqdm

from medmodels.errors import DataError, flag, whole
from medmodels.numerics._nuts import Chain, Density
from medmodels.numerics.arrays import Floats, random_stream
from medmodels.numerics.threads import SERIAL_BLAS, run_chunks

_WARM_UP = (15, 25, 40, 80, 200)  # iterations, after each run of which the metric is set
_TUNING = 100  # of the step alone
_SLICE = 250  # iterations between looks at the progress bar, and for Ctrl-C
_CAREFUL = (0.97, 0.995)  # acceptance rates, for a posterior that makes paths diverge
_TOLERATED = 0.005  # the share of draws that may diverge
_DOUBLINGS = 3
_MAX_STORED = 20_000_000  # numbers


class Plan(NamedTuple):
    chains: int
    draws: int
    seed: Any
    progress: bool
    doublings: int = 0  # of the draws, for chains that have not mixed

    @classmethod
    def read(cls, options: Mapping[str, Any], usual: int) -> Plan:
        chains, draws = options["chains"], options["draws"]
        return cls(
            whole("chains", chains, 2, 64),
            usual if draws is None else whole("draws", draws, 20, 100_000),
            options["seed"],
            flag("progress", options["progress"]),
            _DOUBLINGS if draws is None else 0,
        )


class Sample(NamedTuple):
    points: Floats  # chains by draws by parameters
    n_divergent: int

    @property
    def pooled(self) -> Floats:
        return self.points.reshape(-1, self.points.shape[2])

    @property
    def has_diverged(self) -> bool:
        return self.n_divergent > _TOLERATED * len(self.pooled)


def sample(
    make: Callable[[], Density], centre: Floats, factor: Floats, plan: Plan, target: float = 0.8
) -> Generator[Sample]:
    """Draw from a density that is finite at `centre`, and about as wide as `factor` makes a normal.

    A higher `target` acceptance rate takes shorter steps, for a posterior that curves. If paths
    diverge even so, the draws are taken again with shorter ones. Each further sample goes on from
    the last, to twice its length.
    """
    d = len(centre)
    if plan.chains * plan.draws * d > _MAX_STORED:
        raise DataError(f"The draws would hold over {_MAX_STORED:,} numbers. Ask for fewer.")
    streams = random_stream(plan.seed).spawn(plan.chains)
    chains = [_scattered(make(), centre, factor, rng) for rng in streams]
    total, hidden = sum(_WARM_UP) + _TUNING + plan.draws, None if plan.progress else True

    def advance(n: int, rate: float) -> Floats:
        states = np.empty((len(chains), n, 2 * d + 1))
        run_chunks(lambda i: chains[i].run(states[i], factor, rate), len(chains))
        bar.update(n)
        return states

    def draw(n: int, *earlier: Floats) -> Sample:
        slices = pairwise([*range(0, n, _SLICE), n])
        points = [*earlier, *(advance(b - a, 0)[..., :d] for a, b in slices)]
        return Sample(np.concatenate(points, axis=1), sum(c.n_divergent for c in chains))

    with SERIAL_BLAS, tqdm(total=total, desc="Sampling", disable=hidden, leave=False) as bar:
        for n in _WARM_UP:
            states = advance(n, target)[:, n // 4 :].reshape(-1, 2 * d + 1)
            factor = _metric(states[:, :d], states[:, d:-1], factor)
        for rate in (target, *_CAREFUL):
            advance(_TUNING, rate)
            if not (found := draw(plan.draws)).has_diverged:
                break
            bar.reset(_TUNING + plan.draws)
        yield found
        for _ in range(plan.doublings):
            if 2 * found.points.size <= _MAX_STORED:
                bar.reset(found.points.shape[1])
                yield (found := draw(found.points.shape[1], found.points))


def _scattered(density: Density, centre: Floats, factor: Floats, rng: np.random.Generator) -> Chain:
    """Chains start far apart, so that R-hat can tell if they do not meet.

    But on a wall of the density, where a normal would be far higher, a chain could not move.
    """
    density.evaluate(centre)
    shift, floor = factor @ rng.normal(0, 2, len(centre)), density.value - 100 - 20 * len(centre)
    for _ in range(60):
        density.evaluate(centre + shift)
        if floor < density.value < np.inf:
            return Chain(density, centre + shift, rng)
        shift /= 2
    raise DataError("The model gives the data no probability where the sampler starts.")


def _metric(points: Floats, gradients: Floats, factor: Floats) -> Floats:
    """A factor of the geometric mean of the points' covariance and the gradients' precision.

    For a normal density that is its covariance, from as few draws as it has dimensions. Directions
    that the draws leave out keep the old `factor`.
    """
    ridge = 1e-3 * np.eye(len(factor))
    spread = np.atleast_2d(np.cov(np.linalg.solve(factor, points.T))) + ridge
    root = np.linalg.cholesky(spread)
    pull = np.atleast_2d(np.cov(factor.T @ gradients.T)) + ridge
    values, vectors = np.linalg.eigh(root.T @ pull @ root)
    return np.asarray(factor @ root @ vectors * values.clip(1e-12) ** -0.25)
