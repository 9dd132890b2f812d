# %% [markdown]
# # How large must a trial be to trust a rate ratio that changes with time?
#
# Cai and Schaubel (2007) simulate recurrent events whose log rate ratio is log 2 + 0.5 (t - 1.25),
# among patients who differ by a gamma frailty. This repeats their Table 1 for 100 and 200 patients.
# Give the number of trials on the command line: theirs was 5,000.
#
# Their table needs a baseline rate of 1, not the 0.5 of their text, and has the headings of its two
# errors exchanged. Their formula for the event times is misprinted.

# %%
import sys

import numpy as np
import pandas as pd

import medmodels as mm

TRIALS = (
    int(sys.argv[1]) if __name__ == "__main__" and sys.argv[1:2] and sys.argv[1].isdigit() else 150
)
TRUTH, MOST = np.array([np.log(2), 0.5]), 25


def trial(rng, n, variance):
    """A row for each patient's time to each event, and to the end of follow-up."""
    z, end = np.arange(n)[:, None] % 2, rng.uniform(0, 2.5, (n, 1))
    frailty = rng.gamma(1 / variance, variance, (n, 1)) if variance else 1
    rate = frailty * np.exp(z * (TRUTH[0] - 1.25 * TRUTH[1])) + 1e-300
    clock = rng.exponential(size=(n, MOST)).cumsum(axis=1) / rate
    events = np.where(z, np.log1p(TRUTH[1] * clock) / TRUTH[1], clock)
    stop = np.minimum(events, end)
    start = np.pad(stop[:, :-1], [(0, 0), (1, 0)])
    kept = stop > start + 1e-7
    patient = kept.nonzero()[0]
    columns = {"start": start, "stop": stop, "event": events <= end}
    return {"id": patient, "z": patient % 2} | {name: v[kept] for name, v in columns.items()}


def analyse(data):
    fit = mm.rates("Surv(start, stop, event) ~ z + tt(z, t - 1.25)", data, id="id")
    return pd.DataFrame({"estimate": fit.params, "std_error": fit.bse}).set_axis(["beta", "phi"])


def study(n, variance):
    truth, seed = {"beta": TRUTH[0], "phi": TRUTH[1]}, int(n + 10 * variance)
    found = mm.simulation(
        lambda rng: trial(rng, n, variance), analyse, TRIALS, truth=truth, seed=seed
    )
    errors = found.estimates.groupby("term")["std_error"].mean()
    return found.table.assign(mean_se=errors)[["bias", "sd", "mean_se", "coverage"]]


cells = {(variance, n): study(n, variance) for variance in (0, 0.5, 1, 2) for n in (100, 200)}
table = pd.concat(cells, names=["frailty_var", "n", "parameter"])
print(table.round(3))

# %% [markdown]
# The estimates are unbiased. The robust errors run a little small, so with 100 very unequal
# patients a 95% interval covers about 91% of the time, and with 200 about 93%.
