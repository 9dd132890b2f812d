"""Every survival call beside its peers, at 300 and 300,000 rows."""
