# %% [markdown]
# # Does progabide reduce the number of seizures?
#
# 59 patients counted their seizures over four fortnights (Thall and Vail, 1990). A patient's
# counts are correlated and vary far more than Poisson counts do. A GEE allows for both.

# %%
import matplotlib.pyplot as plt

import medmodels as mm

epilepsy = mm.datasets.load("epilepsy")
fit = mm.gee(
    "seizures ~ trt + log(baseline / 4) + log(age) + I(visit == 4) | id",
    epilepsy,
    family="poisson",
    corstr="exchangeable",
    time="visit",
)
print(fit.summary())

# %% [markdown]
# The rate ratio is near 1, with a wide interval. Does the working correlation matter? `mm.qic`
# puts all the fits on one scale. CIC is the column to read when only the correlation differs.

# %%
structures = ["independence", "exchangeable", "ar1", "unstructured"]
fits = [fit.update(options={"corstr": corstr}) for corstr in structures]
table = mm.qic(*fits)[["QIC", "CIC"]].set_axis(structures)
print(table.assign(trt=[f.params["trt"] for f in fits], se=[f.bse["trt"] for f in fits]).round(3))

# %% [markdown]
# It does not. One patient does: number 207, on progabide, had far more seizures than anyone else.

# %%
_, ax = plt.subplots(layout="constrained")
for name, rows in {"Others": epilepsy["id"] != 207, "Patient 207": epilepsy["id"] == 207}.items():
    ax.scatter(fit.fittedvalues[rows], epilepsy["seizures"][rows], s=14, label=name)
ax.axline((0, 0), slope=1, color="0.6", linewidth=1)
ax.set(xlabel="Fitted seizures in a fortnight", ylabel="Observed")
ax.legend()

without = fit.update(options={"subset": "id != 207"})
print(without.tidy(exponentiate=True).query("term == 'trt'").round(3))
plt.show()

# %% [markdown]
# Without that patient, the rate ratio falls to 0.80, though its interval still covers 1. The
# trial shows no clear effect, and an estimate that turns on one patient is best given both ways.
