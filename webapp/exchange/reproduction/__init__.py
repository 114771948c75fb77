"""A folder from which `rldeck train` repeats stored runs on any machine."""
