"""Linear and generalised linear mixed models, and models of repeated measures."""

from medmodels.mixed.glmer_fit import glmer
from medmodels.mixed.glmer_results import GLMMResults
from medmodels.mixed.lmer_fit import lmer
from medmodels.mixed.lmer_results import LMMResults
from medmodels.mixed.mmrm_fit import mmrm
from medmodels.mixed.mmrm_results import MMRMResults

__all__ = ["GLMMResults", "LMMResults", "MMRMResults", "glmer", "lmer", "mmrm"]
