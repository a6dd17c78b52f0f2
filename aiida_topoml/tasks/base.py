"""The `task` decorator."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from aiida_topoml.introspection import collect_members
from aiida_topoml.io import records
from aiida_topoml.numerics.arrays import FloatArray

type Outputs = dict[str, Any]  # by link label


class KPoints(NamedTuple):
    """An output that becomes a `KpointsData` with explicit points."""

    points: FloatArray  # fractional coordinates, shape (k_count, 2)


class KMesh(NamedTuple):
    """An output that becomes a `KpointsData` with a Γ-centred mesh."""

    shape: tuple[int, int]


@dataclass(frozen=True)
class Task[**P, R]:
    """A function that runs as a calcfunction or as a job. `task` describes the fields."""

    function: Callable[P, R]
    version: int
    output: str | None
    remote: bool

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @property
    def name(self) -> str:
        """The label of the task's processes."""
        return self.function.__name__

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """The parameters of the function, with their annotations."""
        return inspect.signature(self.function).parameters

    @property
    def settings_type(self) -> type | None:
        """The class of the `settings` parameter, if the function has one."""
        return self.parameters["settings"].annotation if "settings" in self.parameters else None

    def run(self, parameters: dict[str, Any], inputs: dict[str, Any]) -> Outputs:
        """Call the function, and return its outputs by link label.

        :param parameters: The values of the settings.
        :param inputs: The other arguments, by name.
        """
        if self.settings_type:
            settings: Any = records.build(self.settings_type, parameters, f"the parameters of {self.name}")
            inputs = inputs | {"settings": settings}
        function: Callable[..., Any] = self.function
        return {self.output: function(**inputs)} if self.output else function(**inputs)


def task[**P, R](
    *, version: int, output: str | None = None, remote: bool = False
) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Declare a step of a WorkChain.

    Each parameter of the function is an input link of the same name, whose annotation gives the node type.
    The parameter `settings` is the exception: its link is `parameters`.

    :param version: Increment it when the results change. A campaign then recomputes the affected labels.
    :param output: The link label of the return value. Without it, the function returns `Outputs`.
    :param remote: Whether the task is long-running. It then runs as a job in the daemon, or with a code.
    """
    return lambda function: Task(function, version, output, remote)


@cache
def get_tasks() -> dict[str, Task[..., Any]]:
    """Return the tasks of every module of this package, by name."""
    return {
        member.name: member for member in collect_members("aiida_topoml.tasks") if isinstance(member, Task)
    }
