"""`make mutate`: mutation testing of the losses, the returns and the statistics, with mutmut."""
