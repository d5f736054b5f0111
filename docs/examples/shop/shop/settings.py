"""What differs between a laptop, a test and production."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    database: str
    """A SQLite path or a PostgreSQL URL."""
    has_worker: bool = True

    @classmethod
    def from_environment(cls) -> "Settings":
        return cls(os.environ["SHOP_DATABASE"], os.environ.get("SHOP_WORKER") != "no")
