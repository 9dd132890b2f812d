"""Small mixed-model designs that are hard to optimise, each made from a seed.

`tools/compare_mixed.py` fits them all, and keeps lme4's log-likelihoods in
`reference/random_designs.json`.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

# The random part of a formula, and the columns of the effects of each grouping factor.
STRUCTURES = {
    "(1 | g)": {"g": ["one"]},
    "(t | g)": {"g": ["one", "t"]},
    "(t || g)": {"g": ["one", "t"]},
    "(t + x | g)": {"g": ["one", "t", "x"]},
    "(1 | g/sub)": {"g": ["one"], "cell": ["one"]},
    "(t | g) + (1 | g:sub)": {"g": ["one", "t"], "cell": ["one"]},
    "(1 | g) + (1 | h)": {"g": ["one"], "h": ["one"]},
    "(t | g) + (1 | h)": {"g": ["one", "t"], "h": ["one"]},
}


def design(seed):
    """Return data, a formula and options: for `glmer` if they name a family, else for `lmer`."""
    rng = np.random.default_rng(seed)
    family = str(rng.choice(["gaussian", "binomial", "poisson"], p=[0.7, 0.15, 0.15]))
    random_part = str(rng.choice(list(STRUCTURES)))
    columns = _layout(rng, least_rows=80 if family == "binomial" else 24)

    eta = 0.3 + 0.4 * columns["t"] - 0.3 * columns["x"] + 0.5 * columns["arm"]
    sds = [0, 0.01, 0.1, 0.5, 1, 3, 30] if family == "gaussian" else [0, 0.01, 0.2, 0.5, 1]
    for group, terms in STRUCTURES[random_part].items():
        effects = _effects(rng, columns[group].max() + 1, len(terms), sds)[columns[group]]
        eta += sum(effects[:, j] * columns[term] for j, term in enumerate(terms))

    options = {"family": family}
    if family == "gaussian":
        y = rng.normal(eta) * rng.choice([1, 1, 1e-4, 1e4]) + rng.choice([0, 0, 0, 100])
        options = {"reml": bool(rng.random() < 0.6)}
    elif family == "binomial":
        y = rng.binomial(1, expit(eta - 0.5))
    else:
        y = rng.poisson(np.exp(np.minimum(eta + 0.5, 7)))

    data = pd.DataFrame({name: columns[name] for name in ("g", "sub", "h", "arm", "t", "x")})
    if rng.random() < 0.35:
        data["t"] = (data["t"] + rng.choice([0, 5, 100])) * rng.choice([1e-3, 1, 1e3])
        data["x"] *= rng.choice([1e-3, 1, 1e3])
    return data.assign(y=y), f"y ~ t + x + arm + {random_part}", options


def _layout(rng, least_rows):
    """Covariates and group codes, for under 400 rows."""
    groups = int(rng.choice([3, 4, 5, 6, 8, 12, 20, 40]))
    rows = int(rng.integers(max(least_rows, 5 * groups), 400 if rng.random() < 0.5 else 220))
    if rng.random() < 0.5:
        sizes = np.full(groups, rows // groups)
    else:
        sizes = 1 + rng.multinomial(rows - groups, rng.dirichlet(np.ones(groups)))
    g = np.repeat(np.arange(groups), sizes)
    visit = np.concatenate([np.arange(size) for size in sizes])
    sub = rng.integers(rng.integers(2, 5), size=len(g))
    return {
        "one": np.ones(len(g)),
        "g": g,
        "sub": sub,
        "cell": 4 * g + sub,
        "h": rng.integers(rng.choice([3, 5, 10, 20]), size=len(g)),
        "arm": g % 2,
        "t": 2 * (visit + 0.5) / sizes[g] - 1,
        "x": rng.normal(size=len(g)),
    }


def _effects(rng, levels, size, sds):
    """Effects whose correlations are all of one size, which may be 1 or nearly so."""
    rho = rng.choice([0, 0.5, 0.9, 0.999, 1])
    shared, own = rng.normal(size=(levels, 1)), rng.normal(size=(levels, size))
    signed_sds = rng.choice(sds, size) * rng.choice([-1, 1], size)
    return (np.sqrt(rho) * shared + np.sqrt(1 - rho) * own) * signed_sds
