from operating.conftest import cli, in_own_directory

__all__ = ["cli", "in_own_directory"]
