"""What `INSTALLED_APPS` finds here: the command `journal_worker`, and no models."""

from django.apps import AppConfig


class JournalConfig(AppConfig):
    name, label = "journal.integrations.django", "intent_journal"
