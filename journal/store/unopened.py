"""The database of a `Journal()` that has not been given one yet."""

from typing import Any, NoReturn

from journal.model.errors import InvalidInput
from journal.store.database import Database


class Unopened(Database):
    dialect, name = "sqlite", "no database"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InvalidInput(
            "this journal was never opened; call journal.open(path_or_url) before you use it"
        )

    read = write = start_write = revision = prepare = migrating = join_transaction = _refuse

    def close(self) -> None:
        pass
