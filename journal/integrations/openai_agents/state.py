"""A session whose items are in `intent.state`."""

from typing import Any

from agents import SessionSettings
from agents.memory import SessionABC

from journal import InvalidInput, current_intent
from journal.integrations import calls


class StateSession(SessionABC):
    """Keeps a conversation in the state of the intent's subject.

    What a turn adds commits with its `done`, so a turn that fails leaves no trace.

    Args:
        name: The name of the value in `intent.state`.
        session_settings: The SDK's, such as how many items a run reads.
    """

    def __init__(
        self, name: str = "history", *, session_settings: SessionSettings | None = None
    ) -> None:
        self.session_id, self.session_settings = name, session_settings

    async def get_items(self, limit: int | None = None) -> list[Any]:
        """The latest `limit` items, oldest first."""
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        items = await self._read()
        return items if limit is None else items[max(len(items) - limit, 0) :]

    async def add_items(self, items: list[Any]) -> None:
        """Append these items."""
        self._write([*self._state().get(self.session_id, []), *items])

    async def pop_item(self) -> Any:
        """Remove the latest item and return it, or None."""
        items = self._state().get(self.session_id, [])
        self._write(items[:-1])
        return items[-1] if items else None

    async def clear_session(self) -> None:
        """Remove all items."""
        self._state().delete(self.session_id)

    async def _read(self) -> list[Any]:
        items: list[Any] = await self._state().aget(self.session_id, [])
        return items

    def _write(self, items: list[Any]) -> None:
        self._state().set(self.session_id, items)

    def _state(self) -> Any:
        if (intent := current_intent()) is None:
            raise InvalidInput("a StateSession is in intent.state: use it inside an operation")
        return calls.state_for_history(intent)
