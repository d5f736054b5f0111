"""Pydantic AI: `JournalDurability` makes each model request and tool call of an agent a step."""

# ruff: noqa: E402
from journal.integrations import require

require("pydantic-ai")

from journal.integrations.pydantic_ai.durability import JournalDurability

__all__ = ["JournalDurability"]
