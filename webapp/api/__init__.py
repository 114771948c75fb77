"""The REST API. Its routes are thin: they call the same functions as the pages."""
