"""What the points of many runs say: curves over seeds, statistics, and signs of trouble."""
