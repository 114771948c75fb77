"""Starts Django from any entry point."""

import os

import django
from django.core.management import execute_from_command_line


def _choose_settings() -> None:
    # Not setdefault: the shell may be set up for another Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"


def setup() -> None:
    _choose_settings()
    django.setup()


def manage(arguments: list[str]) -> None:
    _choose_settings()
    execute_from_command_line(["rldeck manage", *arguments])
