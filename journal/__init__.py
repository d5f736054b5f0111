"""A durable operation journal: record the intent, act, settle, and recover after a crash."""

from journal.app import Journal
from journal.engine.decorator import step
from journal.engine.handler.state import State
from journal.engine.intent import Intent, current_intent
from journal.engine.operation import Operation
from journal.model.codec import ValueChanged
from journal.model.endings import Suspended
from journal.model.errors import (
    Cancelled,
    Closed,
    Defer,
    Failed,
    InvalidInput,
    JournalError,
    KeyConflict,
    Rejected,
    SchemaError,
    StorageError,
    Uncertain,
    Unreadable,
    Unsettled,
)
from journal.model.questions import Question, QuestionClosed
from journal.model.records import Event, Happened, Record, StepRecord
from journal.model.report import RecoveryReport
from journal.model.retry import RetryPolicy
from journal.model.step import Step

__all__ = [
    "Cancelled",
    "Closed",
    "Defer",
    "Event",
    "Failed",
    "Happened",
    "Intent",
    "InvalidInput",
    "Journal",
    "JournalError",
    "KeyConflict",
    "Operation",
    "Question",
    "QuestionClosed",
    "Record",
    "RecoveryReport",
    "Rejected",
    "RetryPolicy",
    "SchemaError",
    "State",
    "Step",
    "StepRecord",
    "StorageError",
    "Suspended",
    "Uncertain",
    "Unreadable",
    "Unsettled",
    "ValueChanged",
    "current_intent",
    "step",
]
