"""Test clients, and what the pages answer them."""

from django.test import Client


def messages_after(browser, path, typed=None):
    """The messages that a form's post leads to. A secret is one by itself."""
    return [str(message) for message in browser.post(path, typed or {}, follow=True).context["messages"]]


def with_token(token):
    return Client(headers={"Authorization": f"Bearer {token}"})


def post(client, path, body=None):
    return client.post(f"/api/v1{path}", body or {}, "application/json")
