# %% [markdown]
# # Can 50 centres tell how their effects on two kinds of failure are related?
#
# Xu and Donohue (2008) simulate centres of ten patients, each with two failure times. A centre has
# an effect on each kind, and the two have a correlation of 0.5. This repeats a row of their Tables
# 10.1 and 10.2. Give the number of trials on the command line: theirs was 250.
#
# They do not give the baseline hazards, which are 1 here, and a fifth of the times are censored.

# %%
import sys

import numpy as np
import pandas as pd

import medmodels as mm

TRIALS = (
    int(sys.argv[1]) if __name__ == "__main__" and sys.argv[1:2] and sys.argv[1].isdigit() else 50
)
FORMULA = "Surv(time, failed) ~ z + strata(kind) + (0 + kind | centre)"
centre, kind = np.arange(1000) // 20, np.arange(1000) % 2


def generate(rng, cov, longest):
    effects = rng.multivariate_normal([0, 0], cov, 50, method="cholesky")
    z = rng.integers(2, size=500).repeat(2)
    time = rng.exponential(np.exp(-z - effects[centre, kind]))
    end = rng.uniform(0, longest, 1000)
    data = {"time": np.minimum(time, end), "failed": time <= end, "z": z, "centre": centre}
    return data | {"kind": np.array(["first", "second"])[kind]}


def estimates(data):
    fit = mm.coxme(FORMULA, data, method="ml")
    (var1, cov), (_, var2) = fit.cov_re.to_numpy()
    return {"beta": fit.params["z"], "var1": var1, "var2": var2, "cov": cov}


def study(variance, longest):
    cov = variance * np.array([[1, 0.5], [0.5, 1]])
    truth = {"beta": 1, "var1": variance, "var2": variance, "cov": variance / 2}
    found = mm.simulation(
        lambda rng: generate(rng, cov, longest), estimates, TRIALS, truth=truth, seed=2008
    )
    return found.table.assign(mse=found.table["rmse"] ** 2)[["bias", "bias_mcse", "mse"]]


table = pd.concat({0.2: study(0.2, 3.56), 1.0: study(1, 4.43)}, names=["variance", "parameter"])
print(table.round(3))

# %% [markdown]
# The estimates are nearly unbiased, but rough: a variance is found to about a quarter or a third of
# its size.
