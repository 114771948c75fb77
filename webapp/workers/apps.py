from django.apps import AppConfig


class WorkersConfig(AppConfig):
    name = "webapp.workers"
    # Released databases and backups know its tables and migrations by this label.
    label = "fleet"
