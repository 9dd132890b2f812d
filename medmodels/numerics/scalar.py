"""The search for one smoothing parameter."""

from collections.abc import Callable

import numpy as np

from medmodels.numerics.arrays import Floats


def descend(loss: Callable[[float], float], trials: Floats, margin: float) -> float:
    """Try evenly spaced values in turn, until the loss is a `margin` above its least.

    Two parabolas then refine the best. Each fit can start from the last, as none is far from it.
    """
    found: list[float] = []
    for trial in trials.tolist():
        found.append(loss(trial))
        if not found[-1] < min(found) + margin:
            break
    best = int(np.argmin(np.nan_to_num(found, nan=np.inf)))
    chosen, gap = float(trials[best]), abs(float(trials[1] - trials[0]))
    for reach in (gap / 2, gap / 15) if best else ():
        before, at, after = (loss(chosen + side * reach) for side in (-1, 0, 1))
        if (bend := before - 2 * at + after) > 1e-12 and np.isfinite(bend):
            chosen += reach * float(np.clip((before - after) / (2 * bend), -2, 2))
    return chosen
