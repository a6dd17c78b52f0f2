import pytest
from aiida.cmdline.commands.cmd_verdi import verdi


@pytest.fixture
def data(topoml):
    """Run `verdi data topoml` in this interpreter."""
    return lambda *arguments, status=0: topoml("data", "topoml", *arguments, status=status, program=verdi)
