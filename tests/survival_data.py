"""Survival data sets made from the bundled ones, as reference/survival.R makes them."""

import numpy as np

import medmodels as mm

STATES = {"recovered": "Surv(pmax(tp, 1), dp)", "failed": "Surv(t2, d3)"}
MOVES = {"transplant": ["recovered", "failed"], "recovered": ["failed"]}


def load(name):
    if name == "marrow":
        return mm.episodes(mm.datasets.load("bmt"), STATES, MOVES)
    if name == "entered":
        pbc = mm.datasets.load("pbc")
        return pbc.assign(
            entry=pbc["id"] % 3 * (pbc["time"] // 5), months=np.ceil(pbc["time"] / 30)
        )
    return mm.datasets.load(name)
