"""lifelines, for the calls in which it gives the same estimate."""

import lifelines as ll


def km(d):
    def call():
        groups = d.groupby("arm")[["time", "status"]]
        fits = [ll.KaplanMeierFitter().fit(rows["time"], rows["status"]) for _, rows in groups]
        str([fit.median_survival_time_ for fit in fits])
        return fits[0].survival_function_.iloc[6, 0]

    return call


km_million = km


def weibull(d):
    def call():
        fit = ll.WeibullAFTFitter().fit(d, "time", "status", formula="x1 + x2 + x3")
        str(fit.summary)
        return 1 / fit.summary["exp(coef)"].iloc[-1]

    return call
