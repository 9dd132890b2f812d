# %% [markdown]
# # How does smoking lead to lung cancer?
#
# Doll and Peto (1978) counted lung cancers in British doctors by age and by cigarettes a day. A
# multistage model asks whether smoking speeds mutations, or the growth of mutated clones.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import medmodels as mm

doctors = mm.datasets.load("doctors")
design = {
    "age": ("age_start", "age_end"),
    "exposure": "person_years",
    "dose": "dose",
    "start_age": 20,
}
fits = {
    "mutation": mm.carcinogenesis("cases ~ log1p(dose)", doctors, **design),
    "growth": mm.carcinogenesis("cases ~ 1", doctors, growth="~ log1p(dose)", **design),
    "both": mm.carcinogenesis("cases ~ log1p(dose)", doctors, growth="~ log1p(dose)", **design),
}
criteria = pd.Series({name: fit.aic for name, fit in fits.items()}, name="AIC")
print(criteria.round(1))

# %% [markdown]
# ## How many stages?
#
# The 201 cases hardly say: with a growing clone, two to five stages fit about as well.

# %%
by_stages = fits["mutation"].compare_stages(range(2, 6))
print(by_stages[["llf", "aic", "deviance"]].round(1))

# %% [markdown]
# ## What is a smoker's risk?
#
# AIC favours an effect on mutation, but the model with both effects assumes less. Of those who
# smoke 20 a day from the age of 20 and die of nothing else, about one in ten has lung cancer
# by 75.

# %%
posterior = fits["both"].update(options={"method": "bayes", "seed": 1})
print(posterior.summary())
smokers = pd.DataFrame({"age_start": 0, "age_end": 75, "dose": np.arange(41)})
risks = posterior.predict(smokers, "risk", interval="confidence")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
posterior.plot(ax=left)
right.fill_between(smokers["dose"], risks["lower"], risks["upper"], alpha=0.2)
right.plot(smokers["dose"], risks["fit"])
right.set(xlabel="Cigarettes a day", ylabel="Risk by the age of 75")
plt.show()

# %% [markdown]
# ## How many mutated cells?
#
# The counts give only the product of the two mutation rates. A guess at the second one sets the
# first, and with it the number of premalignant cells.

# %%
ages = [30, 50, 70]
cells = {rate: fits["both"].pathway({"dose": [20]}, rate).cells(ages)[1] for rate in (1e-7, 1e-6)}
print(pd.DataFrame(cells).round())
