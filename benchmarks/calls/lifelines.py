"""lifelines, for the calls in which it gives the same estimate."""

import lifelines


def km(d):
    groups = d.groupby("arm")[["time", "status"]]
    fits = [lifelines.KaplanMeierFitter().fit(rows["time"], rows["status"]) for _, rows in groups]
    str([fit.median_survival_time_ for fit in fits])
    return fits[0]


def weibull(d):
    return lifelines.WeibullAFTFitter().fit(d, "time", "status", formula="x1 + x2 + x3").summary


CALLS = {
    "km": (km, lambda f: f.survival_function_.iloc[6, 0]),
    "weibull": (weibull, lambda f: 1 / f["exp(coef)"].iloc[-1]),
}
