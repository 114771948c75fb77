"""Tells people that an experiment has ended or a run has failed, by e-mail and by webhook."""
