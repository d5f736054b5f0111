"""What an operator does to a journal: inspect it, act on its intents, and maintain it.

Each call takes a `Journal`, which need not be open. None creates a journal or upgrades one
unasked, and those that only read use a connection that cannot write.
"""

from journal.admin.actions import answer, cancel, fork, possible, resolve, retry
from journal.admin.bulk import Bulk, cancel_all, preview, resolve_all, retry_all, so_far
from journal.admin.deploys import check_deploy, match
from journal.admin.details import show
from journal.admin.diagnostics import doctor
from journal.admin.encryption import encrypt
from journal.admin.erasure import erase
from journal.admin.explanations import dry_run, explain
from journal.admin.filters import Filter
from journal.admin.flow import limits, pause, pauses, resume, schedules
from journal.admin.formats import backup, copy, reopen, upgrade
from journal.admin.monitoring import activity, errors, health, workers
from journal.admin.overview import list_intents, status
from journal.admin.pruning import prune
from journal.admin.reporting.page import report
from journal.admin.spending import budgets, set_budget, usage
from journal.admin.streams import Emitted, stream
from journal.engine.actions import Resolution
from journal.model.errors import Refused

__all__ = [
    "Bulk",
    "Emitted",
    "Filter",
    "Refused",
    "Resolution",
    "activity",
    "answer",
    "backup",
    "budgets",
    "cancel",
    "cancel_all",
    "check_deploy",
    "copy",
    "doctor",
    "dry_run",
    "encrypt",
    "erase",
    "errors",
    "explain",
    "fork",
    "health",
    "limits",
    "list_intents",
    "match",
    "pause",
    "pauses",
    "possible",
    "preview",
    "prune",
    "reopen",
    "report",
    "resolve",
    "resolve_all",
    "resume",
    "retry",
    "retry_all",
    "schedules",
    "set_budget",
    "show",
    "so_far",
    "status",
    "stream",
    "upgrade",
    "usage",
    "workers",
]
