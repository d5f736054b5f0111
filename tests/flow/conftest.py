from operating.conftest import cli

__all__ = ["cli"]
