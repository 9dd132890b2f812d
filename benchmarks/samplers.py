"""Effective draws a second, beside NumPyro on the same posteriors.

    python -m benchmarks.samplers --peer-python path/to/python

Each program warms up four chains and takes 2,000 draws from each. Ours is timed from the data frame
to the finished fit, diagnostics included; NumPyro's sampler alone is timed, once it is compiled.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from arviz_stats.base import array_stats
from scipy.stats import weibull_min

import medmodels as mm
from medmodels.statespace import epidemic_fit, stage_fit

SEEDS = 3


def swiss():
    data, law = mm.datasets.load("swiss_aids"), weibull_min(2.5, scale=135)
    call = partial(mm.aids_epidemic, "cases ~ I(month == 7)", data, time="t", incubation=law)
    fit = call(seed=0)
    curve, counts = fit._curve, fit._counts
    means, sds = epidemic_fit._priors(curve, 1, law, 0.6)
    alone = np.where(np.eye(curve.n_sizes), 0, -np.inf)
    design = curve.course(alone).cases[:, counts.periods].T
    return call, fit, {"design": design, "x": counts.x, "y": counts.y, "means": means, "sds": sds}


def doctors():
    data = mm.datasets.load("doctors")
    options = {"age": ("age_start", "age_end"), "exposure": "person_years", "method": "bayes"}
    call = partial(
        mm.carcinogenesis, "cases ~ log1p(dose)", data, growth="~ log1p(dose)", **options
    )
    fit = call(seed=0)
    layout, x = fit._layout, fit._rows.x
    means, precisions = stage_fit._priors(layout, stage_fit._starts(layout, fit._groups)[0])
    arrays = {name: data[name].to_numpy() for name in data}
    arrays |= {"x": x @ layout.mutation.transform, "typical_age": layout.typical_age}
    return call, fit, arrays | {"means": means, "sds": precisions**-0.5}


def least_effective(points):
    return array_stats.ess(np.moveaxis(points, 2, 0)).min()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable)
    python, worker = parser.parse_args().peer_python, Path(__file__).with_name("numpyro_worker.py")
    print("| Posterior | Fit | Effective draws a second | NumPyro | Ratio | Gap in means, SDs |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, prepare in (("Swiss AIDS series", swiss), ("British doctors", doctors)):
        call, first, arrays = prepare()
        pooled, seconds, ours = first._posterior.sample.pooled, [], []
        for seed in range(SEEDS):
            start = time.perf_counter()
            points = call(seed=seed, draws=2000)._posterior.sample.points
            seconds.append(time.perf_counter() - start)
            ours.append(least_effective(points) / seconds[-1])
        with TemporaryDirectory() as folder:
            np.savez(f"{folder}/in.npz", start=pooled.mean(axis=0), seeds=SEEDS, **arrays)
            subprocess.run([python, worker, prepare.__name__, folder], check=True)
            with np.load(f"{folder}/out.npz") as found:
                draws, theirs = found["points"], found["seconds"]
        theirs = np.median([*map(least_effective, draws)] / theirs)
        gap = np.abs((draws.mean(axis=(0, 1, 2)) - pooled.mean(axis=0)) / pooled.std(axis=0)).max()
        rate = np.median(ours)
        print(
            f"| {name} | {np.median(seconds):.2f} s | {rate:,.0f} | {theirs:,.0f} | "
            f"{rate / theirs:.1f}x | {gap:.2f} |"
        )


if __name__ == "__main__":
    main()
