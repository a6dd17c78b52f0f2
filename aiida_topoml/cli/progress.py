"""Progress on standard error, from the package's log messages."""

import contextlib
import logging
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


class _ProgressHandler(logging.Handler):
    """A log handler that prints each step of a WorkChain and, on a terminal, updates a spinner."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self.progress, self.task, self.start = progress, progress.add_task("starting"), time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        self.progress.update(self.task, description=record.getMessage())
        if record.levelno >= logging.WARNING:
            self.progress.console.print(
                f"Warning: {record.getMessage()}", markup=False, highlight=False, soft_wrap=True
            )
        elif record.name.startswith("aiida_topoml.workflows"):
            line = f"{time.monotonic() - self.start:5.0f} s  {record.getMessage()}"
            self.progress.console.print(line, markup=False, highlight=False, style="dim")


@contextlib.contextmanager
def show_progress() -> Iterator[None]:
    """Print progress messages instead of AiiDA's reports, which remain in the log of the process."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    logger = logging.getLogger("aiida_topoml")
    aiida_handlers = [
        handler for handler in logging.getLogger("aiida").handlers if handler.name in ("console", "cli")
    ]

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    with contextlib.ExitStack() as stack:
        progress = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
        )
        if console.is_terminal:
            stack.enter_context(progress)
        progress_handler = _ProgressHandler(progress)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, progress_handler)
        logger.setLevel(logging.INFO)
        logger.addHandler(progress_handler)
        for handler in aiida_handlers:
            handler.addFilter(is_warning)
            stack.callback(handler.removeFilter, is_warning)
        yield
