# %% [markdown]
# # A first look
#
# A Cox model and a GEE on two bundled studies. `make demo` runs this.

# %%
import medmodels as mm

print("Who survives advanced lung cancer longer? (Loprinzi et al., 1994)\n")
lung = mm.datasets.load("lung")
cox = mm.coxph("Surv(time, status) ~ age + sex + ph.ecog", lung)
print(cox.summary())

# %%
print("\n\nDoes progabide reduce epileptic seizures? (Thall and Vail, 1990)\n")
epilepsy = mm.datasets.load("epilepsy")
ar1 = mm.gee(
    "seizures ~ trt + log(baseline) | id", epilepsy, family="poisson", corstr="ar1", time="visit"
)
print(ar1.summary())

print("\nWith and without the baseline count, by QIC:\n")
print(mm.qic(ar1, ar1.update(". ~ . - log(baseline)")).round(2).to_string())
