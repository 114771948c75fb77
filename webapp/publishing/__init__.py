"""Policies under names, which actors on other machines fetch and play."""
