"""What every fit returns: Wald inference, summaries and plots."""

from medmodels.results.base import Results
from medmodels.results.call import Call
from medmodels.results.comparison import check_same_data
from medmodels.results.diagnosis import (
    alias_warnings,
    cluster_warnings,
    convergence_warnings,
    describe_clusters,
    divergence_warning,
)
from medmodels.results.summary import Facts, Summary
from medmodels.results.wald import Reference, Test

__all__ = [
    "Call",
    "Facts",
    "Reference",
    "Results",
    "Summary",
    "Test",
    "alias_warnings",
    "check_same_data",
    "cluster_warnings",
    "convergence_warnings",
    "describe_clusters",
    "divergence_warning",
]
