"""Batch labelling through the daemon. All state is in the database, so a campaign can be resumed."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from aiida import engine, orm
from aiida.common.links import LinkType
from aiida.manage import get_manager
from kiwipy import UnroutableError
from plumpy.futures import unwrap_kiwi_future

from aiida_topoml.aiida_internals import get_builder_inputs
from aiida_topoml.algorithm import ALGORITHM
from aiida_topoml.calculations.functions import TASK_VERSION_ATTRIBUTE
from aiida_topoml.errors import InputError
from aiida_topoml.tasks.base import get_tasks
from aiida_topoml.workflows.recovery import OWNER_EXTRA, has_owner_exited, mark_killed

type State = Literal["done", "running", "waiting", "failed", "refused"]

STATES: tuple[State, ...] = ("done", "running", "waiting", "failed", "refused")
# A cache of `[ALGORITHM, fingerprint]`. After an upgrade, the fingerprint is computed again from the inputs.
FINGERPRINT_EXTRA = "topoml_fingerprint"
_TERMINAL_STATES = ["finished", "excepted", "killed"]
_RPC_TIMEOUT = 5  # seconds


@dataclass
class Entry:
    """One source to label: its `ProcessBuilder`, or its validation error."""

    name: str
    builder: Any = None
    refusal: str | None = None


def find_outdated_tasks(process: orm.WorkChainNode) -> dict[str, int]:
    """Return the version that `process` ran of each task that now has another version, by task name."""
    versions = {
        node.label: node.inputs.algorithm.base.attributes.get(TASK_VERSION_ATTRIBUTE, 1)
        for node in process.called_descendants
        if "algorithm" in node.inputs
    }
    current_versions = {name: task.version for name, task in get_tasks().items()}
    return {name: version for name, version in versions.items() if current_versions.get(name) != version}


def _update_fingerprint(process: Any) -> str | None:
    """Compute and cache the fingerprint of a stored process. It is None if its result must not be reused."""
    workchain, outdated_tasks = process.process_class, find_outdated_tasks(process)
    try:
        is_reusable = not outdated_tasks or (
            process.is_finished_ok and workchain.is_reusable(process, outdated_tasks)
        )
        inputs = process.base.links.get_incoming(link_type=LinkType.INPUT_WORK).nested()
        fingerprint = workchain.compute_fingerprint(inputs) if is_reusable else None
    except InputError:  # The stored inputs are invalid in the current version.
        fingerprint = None
    process.base.extras.set(FINGERPRINT_EXTRA, [ALGORITHM, fingerprint])
    return fingerprint


def _query_processes(filters: dict[str, Any]) -> list[tuple[int, State, Any]]:
    """Return the PK, state and cached fingerprint of each WorkChain that matches `filters`."""
    columns = ["id", "attributes.process_state", "attributes.exit_status", f"extras.{FINGERPRINT_EXTRA}"]
    rows = orm.QueryBuilder().append(orm.WorkChainNode, filters=filters, project=columns).all()
    return [  # AiiDA sets the exit status before it links the outputs, and the state after.
        (pk, "running" if state not in _TERMINAL_STATES else "done" if exit_status == 0 else "failed", cached)
        for pk, state, exit_status, cached in rows
    ]


def _load_root_process(pk: int) -> Any:
    process: Any = orm.load_node(pk)
    return _load_root_process(process.caller.pk) if process.caller else process


def _is_unknown_to_daemon(pk: int) -> bool:
    """Return whether the broker has no worker for process `pk`. An RPC timeout returns False."""
    try:
        unwrap_kiwi_future(get_manager().get_process_controller().get_status(pk)).result(_RPC_TIMEOUT)
    except Exception as error:  # noqa: BLE001  (The ZeroMQ broker raises the base class.)
        return isinstance(error, UnroutableError) or "Recipient not found" in str(error)
    return False


class Campaign:
    """Entries, each matched with the process that has the same source and settings, if there is one.

    :param retry: Whether the entries whose process failed are submitted again.
    """

    def __init__(self, entries: list[Entry], *, retry: bool = False) -> None:
        self.entries = entries
        self._fingerprints = [
            entry.builder
            and entry.builder.process_class.compute_fingerprint(get_builder_inputs(entry.builder))
            for entry in entries
        ]
        self._processes: dict[Any, tuple[int, State]] = {}  # by fingerprint
        self._orphans: dict[Any, int] = {}  # PKs by fingerprint
        self._unclaimed_pks: set[int] = set()
        process_types = {
            entry.builder.process_class.build_process_type() for entry in entries if entry.builder
        }
        rows = _query_processes({"process_type": {"in": list(process_types)}}) if process_types else []
        precedence = ["failed", "running", "done"]
        for pk, state, cached in sorted(rows, key=lambda row: (precedence.index(row[1]), row[0])):
            is_current = isinstance(cached, list) and cached[0] == ALGORITHM
            fingerprint = cached[1] if is_current else _update_fingerprint(orm.load_node(pk))
            if fingerprint and not (retry and state == "failed"):
                self._processes[fingerprint] = pk, state
        self.detect_orphans(query_daemon=False)

    def get_states(self) -> list[State]:
        """Return the state of each entry."""
        return [
            self._processes[key][1] if key in self._processes else "waiting" if key else "refused"
            for key in self._fingerprints
        ]

    def count_states(self) -> dict[State, int]:
        """Return the number of entries in each state."""
        counts = Counter(self.get_states())
        return {state: counts[state] for state in STATES}

    def load_processes(self) -> list[Any]:
        """Return the process node of each entry, or None."""
        return [
            orm.load_node(self._processes[key][0]) if key in self._processes else None
            for key in self._fingerprints
        ]

    def _get_running(self) -> dict[int, Any]:
        """Return the fingerprint of each running entry, by PK."""
        matched = {key: self._processes[key] for key in self._fingerprints if key in self._processes}
        return {pk: key for key, (pk, state) in matched.items() if state == "running"}

    def detect_orphans(self, *, query_daemon: bool) -> None:
        """Reset to "waiting" each entry whose process is active but has no interpreter or worker.

        :param query_daemon: Whether to look for submitted processes that were lost too. One counts as lost if
            no worker has it in two successive calls, although the running daemon has free slots.
        """
        if query_daemon:
            filters = {"attributes.process_state": {"!in": _TERMINAL_STATES}}
            active_count = orm.QueryBuilder().append(orm.ProcessNode, filters=filters).count()
            query_daemon = active_count < get_manager().get_option("daemon.worker_process_slots")
        unclaimed_pks = set()
        for pk, fingerprint in self._get_running().items():
            root = _load_root_process(pk)
            owner = root.base.extras.get(OWNER_EXTRA, None)
            if query_daemon and not owner and _is_unknown_to_daemon(root.pk):
                unclaimed_pks.add(pk)
            is_orphan = has_owner_exited(owner) if owner else pk in unclaimed_pks & self._unclaimed_pks
            if is_orphan and not orm.load_node(pk).is_terminated:
                self._orphans[fingerprint] = self._processes.pop(fingerprint)[0]
        self._unclaimed_pks = unclaimed_pks

    def submit_entries(self, max_running: int) -> bool:
        """Submit waiting entries until `max_running` are running, and return whether any is running."""
        running = self._get_running()
        for pk, state, _ in _query_processes({"id": {"in": list(running)}}) if running else ():
            self._processes[running[pk]] = pk, state
        running_count = len(self._get_running())
        for entry, fingerprint in zip(self.entries, self._fingerprints, strict=True):
            if running_count < max_running and fingerprint and fingerprint not in self._processes:
                if fingerprint in self._orphans:
                    orphan: Any = orm.load_node(self._orphans.pop(fingerprint))
                    for process in (*orphan.called_descendants, orphan):
                        mark_killed(process, "Killed with the command that ran it")
                entry.builder["metadata"]["label"] = entry.name[:255]
                node = engine.submit(entry.builder)
                node.base.extras.set(FINGERPRINT_EXTRA, [ALGORITHM, fingerprint])
                self._processes[fingerprint] = int(node.pk or 0), "running"
                running_count += 1
        return running_count > 0
