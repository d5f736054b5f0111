from processes.conftest import workdir  # noqa: F401
