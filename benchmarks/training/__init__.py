"""rldeck's training beside Stable-Baselines3's and SBX's."""
