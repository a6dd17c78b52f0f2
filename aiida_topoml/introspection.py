"""Discovery of the tasks, nodes and commands that the modules of a package define."""

import pkgutil
from importlib import import_module
from typing import Any


def list_submodules(package: str) -> list[str]:
    """Return the names of the public modules of `package`, in alphabetical order."""
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return [module.name for module in modules if not module.name.startswith("_")]


def collect_members(package: str) -> list[Any]:
    """Import every public module of `package`, and return their module-level objects."""
    modules = [import_module(f"{package}.{name}") for name in list_submodules(package)]
    return [member for module in modules for member in vars(module).values()]
