"""OpenAI Agents SDK: `durable(agent)` makes each model call and tool call of an agent a step."""

# ruff: noqa: E402
from journal.integrations import require

require("openai-agents")

from journal.integrations.openai_agents.approvals import wait_for_approvals
from journal.integrations.openai_agents.runner import durable
from journal.integrations.openai_agents.session import DurableSession
from journal.integrations.openai_agents.state import StateSession
from journal.integrations.openai_agents.tools import tool_step

__all__ = ["DurableSession", "StateSession", "durable", "tool_step", "wait_for_approvals"]
