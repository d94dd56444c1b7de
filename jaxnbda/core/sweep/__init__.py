"""The replicates and totals of the cut-off sweep."""
