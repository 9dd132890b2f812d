# %% [markdown]
# # When does the recovery of CD4 cells slow down?
#
# CD4 counts rise fast on treatment and then level off, and patients who do badly tend to leave the
# study. We fit two lines to the root of the count, which meet at each patient's own time. The trial
# is simulated from the model of Vaida, Ghosh and Liu (2008). The mean knot is at 3.6 weeks,
# and the hazard of dropout falls with the patient's level, but does not depend on the knot.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import medmodels as mm

rng, n = np.random.default_rng(1), 80
level, knot = rng.normal(0, 5, n), rng.exponential(3.6, n)
leaves = rng.exponential(np.exp(4 + 0.15 * level))
patients = pd.DataFrame({"id": range(n), "level": level, "knot": knot, "last": leaves.clip(0, 48)})
visits = pd.DataFrame({"week": [0, 2, 4, 8, 16, 24, 32, 40, 48]})
trial = patients.merge(visits, how="cross").query("week <= last")
gap = trial["week"] - trial["knot"]
mean = 17 + trial["level"] + 1.0 * gap.clip(upper=0) + 0.02 * gap.clip(lower=0)
trial = trial.assign(root_cd4=rng.normal(mean, 1.6))

fit = mm.changepoint(
    "root_cd4 ~ 1 | id", trial, time="week", dropout="Surv(last, last < 48)", seed=1
)
print(fit.summary())

# %% [markdown]
# The turn comes after about four weeks on average, and the slope then falls about forty-fold.
# Patients with a lower level leave sooner. The time of their turn makes no clear difference.

# %%
fit.plot_subjects("week")
fit.plot_knots()

# %% [markdown]
# Each patient's knot is only roughly known. Would one knot for all do as well? The DIC says not.

# %%
common = fit.update(options={"knot": "common"})
print(mm.compare(fit, common, names=["A knot each", "One knot"]))
plt.show()
