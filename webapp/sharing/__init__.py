"""Links that show a comparison of runs to anyone."""
