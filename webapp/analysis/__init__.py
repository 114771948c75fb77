"""Analysis of many runs' points: curves over seeds, aggregate statistics and anomaly warnings."""
