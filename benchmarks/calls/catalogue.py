"""The calls, and their data. For each, a program has what to time and a number to check from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import simulate

SIZES = (300, 300_000)


def trial(rng, rows, step=1):
    """Four arms named by text, three covariates, two causes, and visits every 90 days."""
    frame = simulate.survival(rng, rows, 3, step)
    visit = np.ceil(frame["time"] / 90) * 90
    return frame.assign(
        id=np.arange(rows),
        arm=rng.choice(["control", "low", "middle", "high"], rows),
        treated=rng.integers(2, size=rows),
        cause=frame["status"] * rng.integers(1, 3, rows),
        weight=rng.uniform(1, 3, rows),
        low=visit - 89,
        high=(visit + 1).where(frame["status"] == 1),
    )


def continuous(rng, rows):
    return trial(rng, rows, step=None)


def matched(rng, rows):
    """Sets of five, with one case or two."""
    x = rng.normal(size=(3, rows))
    ranks = (x[0] / 2 + rng.logistic(size=rows)).reshape(-1, 5).argsort().argsort()
    case = (ranks >= rng.integers(3, 5, (rows // 5, 1))).ravel() * 1
    return pd.DataFrame(
        {"case": case, "set": np.arange(rows) // 5, "x1": x[0], "x2": x[1], "x3": x[2]}
    )


def recurrent(rng, rows):
    """Three rows a subject. `state` reads them as the stays of an illness with relapses."""
    n = rows // 3
    x, treated = rng.normal(size=n), rng.integers(2, size=n)
    gaps = np.ceil(rng.exponential(200 * np.exp(treated / 2 - x / 4), (3, n)).T)
    stop, last = gaps.cumsum(axis=1), rng.integers(2, size=n)
    first = rng.choice(["mild", "severe"], n)
    other = np.where(first == "mild", "severe", "mild")
    states = np.column_stack([first, other, np.where(last, "dead", "censored")])
    columns = {
        "start": stop - gaps,
        "stop": stop,
        "status": np.column_stack([np.ones((n, 2), int), last]),
        "state": states,
    }
    fixed = {"id": np.arange(n), "x1": x, "treated": treated}
    return pd.DataFrame(
        {k: v.ravel() for k, v in columns.items()} | {k: v.repeat(3) for k, v in fixed.items()}
    )


class Call(NamedTuple):
    title: str
    data: Callable[..., pd.DataFrame] = trial
    sizes: tuple[int, ...] = SIZES
    goal: float = 2


CALLS = {
    "km/days": Call("Kaplan-Meier, 4 arms", sizes=(1_000_000,), goal=8),
    "km": Call("Kaplan-Meier, continuous times", continuous),
    "km_weighted": Call("Kaplan-Meier, sampling weights"),
    "km_at": Call("Kaplan-Meier with values at times, quartiles and restricted means"),
    "aj": Call("Aalen-Johansen, 2 causes"),
    "log_rank": Call("Log-rank test, stratified"),
    "gray": Call("Gray's test"),
    "schoenfeld": Call("Schoenfeld residuals"),
    "dfbeta": Call("dfbeta residuals"),
    "zph": Call("Test of proportional hazards"),
    "cox_curves": Call("Cox curves with limits, 5 profiles"),
    "tt": Call("Cox with tt() of a treatment"),
    "tt_continuous": Call("Cox with tt() of a continuous column", sizes=(300, 3_000)),
    "firth": Call("Firth's Cox model with profile limits"),
    "clogit": Call("Conditional logistic, sets of 5", matched),
    "weibull": Call("Weibull"),
    "lognormal": Call("Log-normal, interval-censored"),
    "quantiles": Call("Weibull quantiles with errors"),
    "rates": Call("Rates", recurrent),
    "finegray": Call("Fine-Gray"),
    "crr": Call("Fine-Gray, with their own variance"),
    "multistate": Call("Multistate Cox, 6 transitions", recurrent),
    "transitions": Call("Transition probabilities", recurrent),
    "split": Call("Splitting at 10 times"),
    "tmerge": Call("Merging a changing covariate", recurrent),
}
