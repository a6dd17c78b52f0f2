"""Recovery of WorkChains from a killed daemon worker, from Ctrl-C, and from a killed command."""

import contextlib
import socket
from typing import Any

import psutil
from aiida import orm
from aiida.engine import ProcessState, WorkChain
from aiida.engine.daemon.execmanager import kill_calculation
from plumpy import KilledError

from aiida_topoml.calculations.functions import handle_interrupts

OWNER_EXTRA = "topoml_owner"  # the host, PID and start time of the interpreter, outside the daemon
_INTERRUPT_MESSAGE = "Killed by an interrupt"


def mark_killed(process: orm.ProcessNode, message: str) -> None:
    """Mark the node of an orphaned process as killed, seal it, and cancel its scheduler job."""
    if not process.is_terminated:
        if isinstance(process, orm.CalcJobNode) and process.get_job_id():
            # The direct scheduler raises if the job has ended since it was last polled.
            with process.get_transport() as transport, contextlib.suppress(psutil.NoSuchProcess):
                kill_calculation(process, transport)
        process.set_process_state(ProcessState.KILLED)
        process.set_process_status(message)
    if not process.is_sealed:
        process.delete_checkpoint()
        process.seal()


def has_owner_exited(owner: list[Any]) -> bool:
    """Return whether `owner`, the value of `OWNER_EXTRA`, has exited. It is False for another host."""
    hostname, pid, start_time = owner
    if hostname != socket.gethostname():
        return False
    try:
        process = psutil.Process(pid)
        return abs(process.create_time() - start_time) > 60 or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class RecoverableWorkChain(WorkChain):
    """A WorkChain that reuses its sub-processes after a worker crash, and kills them on SIGINT."""

    def execute(self) -> Any:
        """Run in this interpreter. AiiDA calls this only for a top-level process outside the daemon."""
        interpreter = psutil.Process()
        self.node.base.extras.set(
            OWNER_EXTRA, [socket.gethostname(), interpreter.pid, interpreter.create_time()]
        )
        received_signals = []

        def schedule_kill(signal_number: int, _: Any) -> None:
            # AiiDA's handler kills immediately, which breaks an open database transaction.
            received_signals.append(signal_number)
            self.loop.call_soon_threadsafe(lambda: self.kill(msg_text=_INTERRUPT_MESSAGE))

        try:
            with handle_interrupts(schedule_kill):
                outputs = super().execute()
        except KilledError:
            if self.runner.controller is None:  # No kill message has reached the called processes.
                for process in self.node.called_descendants:
                    mark_killed(process, f"Killed by parent<{self.node.pk}>")
            raise
        if received_signals:  # The interrupted task ended the WorkChain before the kill arrived.
            raise KilledError(_INTERRUPT_MESSAGE)
        return outputs

    def start_process(self, process: Any, link_label: str, inputs: dict[str, Any]) -> orm.ProcessNode:
        """Submit a process class or run a calcfunction, or resume the one that a crashed worker started.

        :param link_label: The call link label. Processes that one outline step starts need different ones.
        :param inputs: The inputs of the process, with any `metadata`.
        :return: The node of the new or resumed process.
        """
        checkpointed_pks = self.ctx.setdefault("started_pks", [])
        links = self.node.base.links.get_outgoing(orm.ProcessNode, link_label_filter=link_label)
        unrecorded: list[Any] = [node for node in links.all_nodes() if node.pk not in checkpointed_pks]
        for node in unrecorded:
            # A calcfunction terminates with its worker, and a created process may never have been queued.
            if isinstance(node, orm.CalcFunctionNode) or node.process_state is ProcessState.CREATED:
                mark_killed(node, "Killed with its daemon worker")
        node = next((node for node in unrecorded if not node.is_killed), None)
        inputs = inputs | {"metadata": {**inputs.get("metadata", {}), "call_link_label": link_label}}
        if node is None and isinstance(process, type):
            node = self.submit(process, inputs)
        elif node is None:
            # Calling the calcfunction would replace the interrupt handler of `execute` with AiiDA's.
            function_process = process.process_class(inputs=inputs, runner=self.runner)
            function_process.execute()
            node = function_process.node
        checkpointed_pks += [started.pk for started in (*unrecorded, node)]
        return node

    def await_process(self, key: str, node: orm.ProcessNode) -> None:
        """Make the next outline step wait for a process, and store it in the context under `key`."""
        if node.is_terminated:
            self.ctx[key] = node
        else:
            self.to_context(**{key: node})
