from operating.conftest import cli  # noqa: F401
