"""The dashboard and its API, beside MLflow's."""
