"""A backend for Django's `TASKS` setting. Each task is an intent in Django's own database."""

from journal.integrations.django.backend import JournalBackend

__all__ = ["JournalBackend"]
