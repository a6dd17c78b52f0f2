"""The calcfunction of each task, generated from its annotations and available here under its name."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from functools import cache
from inspect import Parameter, Signature
from typing import Any, cast

from aiida import orm
from aiida.engine import ExitCode, Process, calcfunction

from aiida_topoml.algorithm import ALGORITHM
from aiida_topoml.data.conversion import from_node, get_node_type, to_node
from aiida_topoml.errors import TopomlError
from aiida_topoml.tasks.base import Task, get_tasks

REFUSED_STATUS = 300
INTERRUPTED_STATUS = 303
TASK_VERSION_ATTRIBUTE = "task_version"


def build_algorithm_node(task: Task) -> orm.Str:
    """Return the `algorithm` input: the source identifier, with the task's version as an attribute."""
    node = orm.Str(ALGORITHM)
    node.base.attributes.set(TASK_VERSION_ATTRIBUTE, task.version)
    return node


@contextlib.contextmanager
def handle_interrupts(handler: Callable[..., Any]) -> Iterator[None]:
    """Install `handler` for SIGINT and SIGTERM inside the context."""
    with contextlib.ExitStack() as stack:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, signal_number, signal.signal(signal_number, handler))
        yield


def _build_signature(task: Task) -> Signature:
    ports = [
        parameter.replace(name="parameters", annotation=orm.Dict)
        if name == "settings"
        else parameter.replace(annotation=get_node_type(parameter.annotation))
        for name, parameter in task.parameters.items()
    ]
    ports = [
        port if port.kind is Parameter.VAR_KEYWORD else port.replace(kind=Parameter.KEYWORD_ONLY)
        for port in ports
    ]
    algorithm = Parameter(
        "algorithm", Parameter.KEYWORD_ONLY, default=lambda: build_algorithm_node(task), annotation=orm.Str
    )
    return Signature([algorithm, *ports])


@cache
def get_calcfunction(task: Task) -> Any:
    """Return the calcfunction that runs `task`. It takes keyword arguments only."""

    def run_task(algorithm: orm.Str, parameters: orm.Dict | None = None, **nodes: orm.Data) -> Any:
        is_in_daemon = cast(Process, Process.current()).runner.is_daemon_runner
        try:
            inputs = {name: from_node(node) for name, node in nodes.items() if node is not None}
            values = {} if parameters is None else parameters.get_dict()
            # AiiDA's own handlers would wait for the task to end, which can take hours.
            with contextlib.nullcontext() if is_in_daemon else handle_interrupts(signal.default_int_handler):
                outputs = task.run(values, inputs)
        except KeyboardInterrupt:
            signal.raise_signal(signal.SIGINT)  # for the handler that kills the process and its callers
            return ExitCode(INTERRUPTED_STATUS, "it was interrupted.", invalidates_cache=True)
        except TopomlError as error:
            return ExitCode(REFUSED_STATUS, str(error), invalidates_cache=True)
        return {name: to_node(value) for name, value in outputs.items()}

    signature = _build_signature(task)
    run_task.__name__ = run_task.__qualname__ = task.name
    run_task.__doc__ = task.function.__doc__
    run_task.__signature__ = signature  # type: ignore[attr-defined]
    run_task.__annotations__ = {name: port.annotation for name, port in signature.parameters.items()}
    return calcfunction(run_task)


def __getattr__(name: str) -> Any:
    """Return a calcfunction by name. AiiDA loads the process class of a node this way."""
    if name.startswith("_") or name not in get_tasks():
        raise AttributeError(f"There is no task {name!r}.")
    return get_calcfunction(get_tasks()[name])
