"""Linear and generalised linear mixed models."""

from medmodels.mixed.glmer_fit import glmer
from medmodels.mixed.glmer_results import GLMMResults
from medmodels.mixed.lmer_fit import lmer
from medmodels.mixed.lmer_results import LMMResults

__all__ = ["GLMMResults", "LMMResults", "glmer", "lmer"]
