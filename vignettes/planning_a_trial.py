# %% [markdown]
# # How many patients does the next epilepsy trial need?
#
# In the trial of Thall and Vail (1990), 59 patients' seizures were counted at four visits. We plan
# a new one like it, to detect a drug that cuts the rate by 30%.

# %%
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import medmodels as mm

seizures = mm.datasets.load("epilepsy")
pilot = mm.glmer("seizures ~ trt + log(baseline) | id", seizures, family="poisson")

# %% [markdown]
# The size depends on how much patients differ, beyond what their baseline counts explain. That SD
# is 0.52 on the log scale. A bootstrap of patients within arms puts it as high as 0.62.

# %%
boot = mm.bootstrap(
    pilot, 400, statistic=lambda fit: {"SD": fit.cov_re.iloc[0, 0] ** 0.5}, strata="trt", seed=1
)
print(boot.summary())
boot.plot()

# %% [markdown]
# Now draw trials with each of those two SDs, and analyse them as the protocol will: by a GEE.

# %%
baselines = seizures.groupby("id")["baseline"].first().to_numpy()


def trial(n, sd, rng):
    baseline, treated = rng.choice(baselines, n), np.arange(n) % 2
    level = pilot.params["Intercept"] + pilot.params["log(baseline)"] * np.log(baseline)
    rate = np.exp(rng.normal(level, sd)) * 0.7**treated
    patients = pd.DataFrame({"id": range(n), "trt": treated, "baseline": baseline})
    return patients.loc[patients.index.repeat(4)].assign(seizures=rng.poisson(rate.repeat(4)))


def analyse(data):
    return mm.gee("seizures ~ trt + log(baseline) | id", data, family="poisson")


truth = {"trt": np.log(0.7)}
studies = {
    (sd, n): mm.simulation(partial(trial, n, sd), analyse, 200, truth=truth, seed=n)
    for sd in (0.52, 0.62)
    for n in (60, 120, 240)
}
print(studies[0.52, 120])

# %% [markdown]
# If the pilot's SD is right, 120 patients give a power of about 80%. At its upper limit they give
# about 70%, and twice as many are enough. The intervals cover a little under 95%.

# %%
table = pd.concat({k: study.table.loc["trt"] for k, study in studies.items()}, axis=1).T
power, errors = (table[name].unstack(0) for name in ("power", "power_mcse"))
ax = power.plot(yerr=2 * errors, marker="o", xlabel="Patients", ylabel="Power", ylim=(0, 1.03))
ax.legend(title="SD of patients", frameon=False)
print(table[["coverage", "power", "power_mcse"]].round(2))
plt.show()
