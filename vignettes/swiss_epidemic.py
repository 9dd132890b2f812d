# %% [markdown]
# # When were Swiss homosexual men infected with HIV?
#
# Only AIDS was counted, and it follows infection by about ten years. Given that delay, the monthly
# cases of 1980 to 1995 (Tan, 2007) show the infections behind them.

# %%
import matplotlib.pyplot as plt
from scipy.stats import expon, gamma, weibull_min

import medmodels as mm

swiss = mm.datasets.load("swiss_aids")
swiss["date"] = swiss["year"] + (swiss["month"] - 1) / 12
swiss["july"] = swiss["month"] == 7

# %% [markdown]
# July has about 1.7 times the cases of other months, probably because unknown dates were recorded
# as the middle of the year. A covariate moves them back.

# %%
weibull = weibull_min(2.5, scale=11.3)
fit = mm.aids_epidemic("cases ~ july", swiss, time="date", step=1 / 12, incubation=weibull, seed=1)
print(fit.summary())

# %% [markdown]
# Infections peaked in the early 1980s, as the first cases appeared. The band widens after 1993,
# because few of those infected since then had fallen ill by 1995. The fall after 1985 is overstated
# if treatment was delaying AIDS, which a fixed incubation law does not allow for.

# %%
figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
fit.plot(ax=axes[0])
fit.plot(ax=axes[1], state="living")
fit.plot(ax=axes[2], state="cases", forecast=fit.forecast(36, seed=1))
plt.show()

# %% [markdown]
# ## How much rests on the incubation law?
#
# These laws all have a mean of ten years. They fit the counts about as well, yet the infections to
# the end of 1985 differ more than threefold.

# %%
yearly = swiss.groupby("year", as_index=False)["cases"].sum()
by_year = mm.aids_epidemic("cases ~ 1", yearly, time="year", incubation=weibull, seed=1)
laws = {
    "Weibull": weibull,
    "Weibull, uncertain": mm.IncubationPrior(weibull, median_sd=0.1, spread_sd=0.05),
    "gamma": gamma(2, scale=5),
    "exponential": expon(scale=10),
}
table = by_year.sensitivity(laws, at=1985)
print(table[["infected", "fit"]].round())
