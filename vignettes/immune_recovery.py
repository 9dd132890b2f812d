# %% [markdown]
# # When does the recovery of CD4 cells slow down?
#
# In the 46 adults of ACTG 315 (Lederman et al., 1998), CD4 counts rose fast on treatment and then
# levelled off. We fit two lines to the root of the count, which meet at each patient's own time.
# A patient who was last seen before week 20 is taken to have dropped out then.

# %%
import matplotlib.pyplot as plt

import medmodels as mm

trial = mm.datasets.load("actg315")
trial["last"] = trial.groupby("patid")["day"].transform("max")
fit = mm.changepoint(
    "sqrt(cd4) ~ 1 | patid", trial, time="day", dropout="Surv(last, last < 140)", seed=1
)
print(fit.summary())

# %% [markdown]
# The turn comes after about ten days on average, and the slope then falls about fifty-fold.
# Those whose rise ends early tend to leave sooner. Their level makes no clear difference.

# %%
fit.plot_subjects("day")
fit.plot_knots()

# %% [markdown]
# Each patient's knot is only roughly known. Would one knot for all do as well? The DIC says not.

# %%
common = fit.update(options={"knot": "common"})
print(mm.compare(fit, common, names=["A knot each", "One knot"]))
plt.show()
