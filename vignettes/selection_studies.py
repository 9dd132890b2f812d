# %% [markdown]
# # How far can a selection be trusted?
#
# Two constructions in which the truth is known. The first is Example 1 of Dziak and Li (2007): 50
# subjects at 5 visits, with 8 correlated covariates of which 3 matter, and AR(1) errors.
# As there, 200 trials are run.

# %%
import warnings
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import medmodels as mm

TRIALS = 200
truth = pd.Series([3, 1, 0, 0, 2, 0, 0, 0]).add_prefix("x")
between = 0.6 + 0.4 * np.eye(8)
within = 9 * 0.7 ** np.abs(np.subtract.outer(range(5), range(5)))


def draw(rng):
    x = pd.DataFrame(rng.multivariate_normal(np.zeros(8), between, 250), columns=truth.index)
    y = x @ truth + rng.multivariate_normal(np.zeros(5), within, 50).ravel()
    return x.assign(y=y, id=np.repeat(range(50), 5), visit=np.tile(range(5), 50))


def judge(corstr, data):
    full = mm.gee("y ~ 0 + . | id", data, corstr=corstr, time="visit")
    fits = {"Full": full, "SCAD": mm.penalized(full, penalty="scad").fit}
    fits["QIC"], found = mm.best_subset(full).fit, {}
    for name, fit in fits.items():
        coef = fit.params.reindex(truth.index, fill_value=0).to_numpy()
        found[name, "error"] = 10 * (coef - truth.to_numpy()) @ between @ (coef - truth.to_numpy())
        found[name, "true_model"] = float(((coef != 0) == (truth != 0)).all())
    return found


analyses = {name: partial(judge, name) for name in ("ar1", "exchangeable", "independence")}
means = mm.simulation(draw, analyses, TRIALS, seed=2007).table["mean"]
means.index = pd.MultiIndex.from_tuples([(*term, corstr) for corstr, term in means.index])
table = means.unstack(1).rename_axis(["method", "corstr"])
print(table.round(2))

# %% [markdown]
# The error is ten times the model error. The right working correlation more than halves it, and
# selection lowers it again. Even so, no method finds the true model every time.
#
# The second is the counter-example of Huo and Ni (2007). The response is exactly the sum of the
# last four columns, but each of the first eight looks more like it. Two rows of zeros leave the
# full model some degrees of freedom, and change no path.

# %%
y = np.append(np.zeros(8), np.full(4, 0.5))
likeness = np.linspace(0.95, 0.6, 8)
x = np.eye(12)
x[:, :8] = np.outer(y, likeness) + x[:, :8] * np.sqrt(1 - likeness**2)
data = pd.DataFrame(x, columns=range(1, 13)).add_prefix("x").assign(y=y)
with warnings.catch_warnings(action="ignore"):  # that the fit is exact
    exact = mm.lm("y ~ 0 + .", data.reindex(range(14), fill_value=0.0))
path = mm.lars(exact)
print(path.table.round(4))
path.plot()

# %% [markdown]
# The lasso takes every wrong column before any right one. The best subset is the right one whenever
# a term costs under 0.0325, and no penalty above zero makes the lasso choose it.

# %%
print(agreement := path.concurrence())
plt.show()
