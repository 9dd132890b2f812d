"""statsmodels, whose bias-reduced covariance is Mancl and DeRouen's."""

import statsmodels.api as sm


def bias_reduced(d):
    model = sm.GEE.from_formula("high ~ arm + day + base", "id", d, family=sm.families.Binomial())
    str((fit := model.fit(cov_type="bias_reduced")).summary())
    return fit


CALLS = {"bias_reduced": (bias_reduced, lambda f: f.bse["base"])}
