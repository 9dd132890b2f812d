# %% [markdown]
# # Does unfavourable histology predict relapse in Wilms tumour?
#
# In the National Wilms Tumor Study, a central laboratory read the slides of all 4028 children
# (Breslow and Chatterjee, 1999). That is costly. What if it had read only those of the children who
# relapsed, and of a random subcohort? Blank out the others, and compare the answers.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import medmodels as mm

children = mm.datasets.load("nwtco")
children["unfavourable"] = children["histol"] - 1
formula = "Surv(edrel, rel) ~ unfavourable + factor(stage) + I(age / 12)"

was_read = (children["rel"] == 1) | children["in.subcohort"]
study = children.assign(unfavourable=children["unfavourable"].where(was_read))

fit = mm.cch(formula, study, subcoh="in.subcohort", method="LinYing")
print(fit.summary())

# %% [markdown]
# From 1154 slides, unfavourable histology multiplies the rate of relapse by 4.3. Set that beside
# the whole cohort, a Cox model that ignores how the sample was chosen, and a fit that also uses the
# hospitals' own reading, which is known for every child.

# %%
fits = {
    "Whole cohort": mm.coxph(formula, children),
    "Sample, design ignored": mm.coxph(formula, study),
    "Case-cohort": fit,
    "Stratified by local reading": fit.update(options={"method": "II.Borgan", "stratum": "instit"}),
}
ratios = pd.DataFrame({name: each.tidy(exponentiate=True).iloc[0] for name, each in fits.items()}).T
print(ratios[["estimate", "std_error", "conf_low", "conf_high"]].astype(float).round(2))

# %% [markdown]
# The whole cohort gives 4.9, well inside the case-cohort interval. Ignoring the design gives only
# 2.85, because half of the sample relapsed against one in seven of the cohort.
#
# The weights restore absolute risks too. Here they are for a child of three with stage II disease.

# %%
patients = pd.DataFrame(
    {"unfavourable": [0, 1], "stage": 2, "age": 36}, ["Favourable", "Unfavourable"]
)
_, ax = plt.subplots(layout="constrained")
for name, style in [("Case-cohort", "-"), ("Whole cohort", "--")]:
    risks = 1 - fits[name].predict(patients, "survival", times=np.arange(0, 1826)).T
    risks.add_suffix(f", {name.lower()}").plot(ax=ax, style=style, color=["C0", "C1"])
ax.set(xlabel="Days", ylabel="Risk of relapse", ylim=(0, None))
ax.legend(loc="center right")
plt.show()
