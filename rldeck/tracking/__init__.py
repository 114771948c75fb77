"""`rldeck.track`: logs the metrics of a user's own training script to the server."""
