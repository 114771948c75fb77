"""Ids and names that are safe in a URL and a file name."""

import secrets

from django.utils.text import slugify

ALPHABET = "23456789abcdefghjkmnpqrstuvwxyz"
LENGTH = 12


def new_id() -> str:
    """A random id, which reveals nothing about how many there are."""
    return "".join(secrets.choice(ALPHABET) for _ in range(LENGTH))


def file_stem(name: str, otherwise: str) -> str:
    return slugify(name.replace("/", " "), allow_unicode=True)[:50] or otherwise
