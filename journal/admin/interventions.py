"""Names that have moved."""

from journal.engine.actions import Action as Change
from journal.engine.actions import Resolution
from journal.model.errors import Refused

__all__ = ["Change", "Refused", "Resolution"]
