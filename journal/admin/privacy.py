"""The earlier name of `Redactor`."""

from journal.engine.redactor import Redactor


class Veil(Redactor):
    def learn(self, *_: object) -> None:
        """A redactor reads the steps itself."""
