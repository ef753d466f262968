"""Error rates, their intervals, plots and the report."""
