# %% [markdown]
# # How fast is HIV cleared once treatment starts?
#
# In ACTG 315, 46 adults began a three-drug regimen (Lederman et al., 1998). Their viral load falls
# in two phases, as short-lived and then long-lived infected cells die (Wu and Ding, 1999). The
# assay cannot see under 100 copies/ml, and such values were stored as 50. We take the first 13
# weeks, before the virus rebounds in many.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import medmodels as mm

trial = mm.datasets.load("actg315").query("day <= 91")
curve = "log10(exp(first - early * day) + exp(second - late * day))"
fit = mm.nlme(
    f"Censored(log10_rna, below=2) ~ {curve}",
    trial,
    random="first + second + late ~ 1 | patid",
    start={"first": 11, "early": 0.4, "second": 7, "late": 0.03},
    method="ml",
)
print(fit.summary())

# %% [markdown]
# The half-lives are about two days and four weeks.

# %%
limits = fit.tidy().set_index("term").loc[["early", "late"], ["estimate", "conf_high", "conf_low"]]
half_lives = (np.log(2) / limits).set_axis(["estimate", "lower", "upper"], axis=1)
print(half_lives.round(1))
fit.plot_subjects("day")

# %% [markdown]
# A triangle is a value under the limit, and the fitted curve is free to pass well below it. The
# usual shortcuts pin it there, and so make the second phase look slower: 37 days with half the
# limit, and 46 with the limit, where it is 30.

# %%
fits = {
    "censored": fit,
    "half the limit": fit.update("log10_rna ~ ."),
    "the limit": fit.update("pmax(log10_rna, 2) ~ ."),
}
rates = pd.DataFrame({name: own.params[["early", "late"]] for name, own in fits.items()})
print((np.log(2) / rates).round(1))

# %% [markdown]
# Does the second rate really differ between patients? Without that effect, the likelihood falls
# far, and the residuals' variogram rises with the lag. With it, the variogram is nearly level.

# %%
simpler = fit.update(options={"random": "first + second ~ 1 | patid"})
print(mm.anova(simpler, fit).round(3))
_, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, own, title in zip(axes, (simpler, fit), ("One late rate", "A late rate each"), strict=True):
    own.plot_variogram("day", bins=6, ax=ax).set(title=title, ylim=(0, 0.25))
plt.show()
