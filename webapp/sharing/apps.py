from django.apps import AppConfig


class SharingConfig(AppConfig):
    name = "webapp.sharing"

    def ready(self) -> None:
        from webapp.people.lapses import roles_changed

        roles_changed.connect(_end_lapsed)


def _end_lapsed(**signal: object) -> None:
    # Only now, so that a command starts without it.
    from webapp.sharing import shares

    shares.end_lapsed()
