"""Periodic removal of the files and code that nothing uses any more."""
