"""LangGraph on a journal: a checkpointer, and nodes that repeat no effect."""

from journal.integrations import require

require("langgraph")

from journal.integrations.langgraph.saver import JournalSaver  # noqa: E402
from journal.integrations.langgraph.wrappers import durable  # noqa: E402

__all__ = ["JournalSaver", "durable"]
