from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "webapp.notifications"
    # Released databases and backups know its tables and migrations by this label.
    label = "notices"
