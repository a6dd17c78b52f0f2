"""All uses of AiiDA's private API, which `tests/workflows/test_aiida_internals.py` tests."""

import shutil
import sysconfig
from typing import Any

from aiida import orm
from aiida.engine import ProcessBuilder
from aiida.engine.daemon import client


def get_builder_inputs(builder: ProcessBuilder) -> dict[str, Any]:
    """Return the inputs of a builder as nested dictionaries, without the empty namespaces."""
    return builder._inputs(prune=True)


def clean_remote_directory(node: orm.RemoteData) -> None:
    """Delete the remote directory of `node`, and mark the node as cleaned."""
    node._clean()


def get_export_content(node: orm.Data, file_format: str) -> bytes:
    """Return what `node.export` would write in `file_format`."""
    return node._exportcontent(file_format)[0]


def select_environment_verdi() -> None:
    """Make the daemon use the `verdi` of this Python environment, which need not be the one on PATH."""
    client.VERDI_BIN = shutil.which("verdi", path=sysconfig.get_path("scripts")) or client.VERDI_BIN
