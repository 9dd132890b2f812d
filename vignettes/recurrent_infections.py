# %% [markdown]
# # Does interferon gamma prevent infections in chronic granulomatous disease?
#
# 128 patients were randomised to interferon or placebo, and every serious infection was recorded.
# Each row is one interval, (tstart, tstop], that ends in an infection or in the end of follow-up.

# %%
import medmodels as mm

cgd = mm.datasets.load("cgd")
print(cgd.loc[cgd["id"] == 1, ["id", "treat", "tstart", "tstop", "status", "enum"]])

# %% [markdown]
# The time to the first infection needs only each patient's first row, but uses 44 of 76 events.

# %%
first = mm.coxph("Surv(tstop, status) ~ treat", cgd, subset="enum == 1")
print(first.summary())

# %% [markdown]
# The Andersen-Gill model uses them all. `id=` checks that no patient's intervals overlap and,
# since some patients have several events, makes the standard errors robust.

# %%
every = mm.coxph("Surv(tstart, tstop, status) ~ treat", cgd, id="id")
print(every.summary())
print(f"Treating the rows as independent would give SE {every.cov_naive.iloc[0, 0] ** 0.5:.3f}")

# %% [markdown]
# Interferon cuts the rate of infection to a third. In absolute terms, these are the infections
# that a patient can expect in 300 days:

# %%
arms = {"treat": ["placebo", "rIFN-g"]}
print(every.predict(arms, "expected", times=[300]).set_axis(arms["treat"]).round(2))
