"""What every fit returns: Wald inference, summaries and plots."""

from medmodels.results.base import Results
from medmodels.results.call import Call
from medmodels.results.candidates import Candidates, Trial
from medmodels.results.comparison import Comparable, Criteria, Spread, check_same_data
from medmodels.results.diagnosis import (
    alias_warnings,
    cluster_warnings,
    convergence_warnings,
    describe_clusters,
    divergence_warning,
)
from medmodels.results.frames import FitTable
from medmodels.results.independent import fit_independent
from medmodels.results.mean import MeanResults
from medmodels.results.profile import Held
from medmodels.results.protocol import Customs
from medmodels.results.summary import Facts, Summary
from medmodels.results.wald import Reference, Test

__all__ = [
    "Call",
    "Candidates",
    "Comparable",
    "Criteria",
    "Customs",
    "Facts",
    "FitTable",
    "Held",
    "MeanResults",
    "Reference",
    "Results",
    "Spread",
    "Summary",
    "Test",
    "Trial",
    "alias_warnings",
    "check_same_data",
    "cluster_warnings",
    "convergence_warnings",
    "describe_clusters",
    "divergence_warning",
    "fit_independent",
]
