"""Adapters for agent frameworks, one module for each. Importing this package loads none."""

import re
from importlib import metadata

# For each extra: its distribution, the oldest release that works, and the first that may not.
_SUPPORTED = {
    "langgraph": ("langgraph", (1, 3, 1), (1, 4)),
    "openai-agents": ("openai-agents", (0, 28), (0, 31)),
    "pydantic-ai": ("pydantic-ai-slim", (2, 82), (2, 83)),
}


def require(extra: str) -> None:
    """Raise `ImportError` unless the framework of `extra` is installed in a supported version."""
    distribution, oldest, beyond = _SUPPORTED[extra]
    lower, upper = (".".join(map(str, each)) for each in (oldest, beyond))
    needs = f"this adapter needs {distribution}>={lower},<{upper}"
    way_out = f"run: pip install 'intent-journal[{extra}]'"
    try:
        installed = metadata.version(distribution)
    except metadata.PackageNotFoundError:
        raise ModuleNotFoundError(f"{needs}, which is not installed; {way_out}") from None
    if not oldest <= tuple(map(int, re.findall(r"\d+", installed)[:3])) < beyond:
        raise ImportError(f"{needs}, and {installed} is installed; {way_out}")
