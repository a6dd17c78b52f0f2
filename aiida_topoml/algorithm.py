"""The identifier of the installed source code."""

import hashlib
from pathlib import Path

from aiida_topoml import __version__


def _hash_source() -> str:
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in paths).encode()).hexdigest()


# An input of every task, because AiiDA's cache does not see changes in the code that a task imports.
ALGORITHM = f"{__version__}+{_hash_source()[:12]}"
