"""Shows a run's status on standard error: live in a terminal, and as plain lines in a log."""

from collections.abc import Mapping
from contextlib import suppress

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from training.run.budget import Budget, Deadline

_LINE_INTERVAL_SECONDS = 15


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit, and the run has yet to save."""
        self.quiet = True


class StatusDisplay:
    """Ignores write errors, which is what a closed terminal gives."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._console = _Console(stderr=True, markup=False, highlight=False)
        self._live = Live(console=self._console, auto_refresh=False, redirect_stdout=False, transient=True)
        self._next_line_seconds = 0.0
        if self._console.is_terminal:
            self._live.start()

    def print_line(self, text: str) -> None:
        with suppress(OSError):
            self._console.print(f"{_format_duration(self._deadline.elapsed_seconds)}  {text}", soft_wrap=True)

    def show_status(self, status: Mapping[str, str], budget: Budget) -> None:
        elapsed = self._deadline.elapsed_seconds
        if self._live.is_started:
            limit = (
                f", {budget.used:,} of {budget.step_limit:,} steps"
                if budget.step_limit
                else f" of {_format_duration(self._deadline.seconds)}"
            )
            table = Table.grid(padding=(0, 2))
            for name, value in {"time": _format_duration(elapsed) + limit, **status}.items():
                table.add_row(Text(name, "dim"), Text(value))
            progress_bar = ProgressBar(budget.total, budget.used, width=60)
            with suppress(OSError):
                self._live.update(Group(progress_bar, Text(), table), refresh=True)
        elif elapsed >= self._next_line_seconds:
            self._next_line_seconds = elapsed + _LINE_INTERVAL_SECONDS
            self.print_line(" | ".join(f"{name} {value}" for name, value in status.items()))

    def close(self) -> None:
        with suppress(OSError):
            self._live.stop()


def _format_duration(seconds: float) -> str:
    return f"{int(seconds // 60)}:{int(seconds % 60):02}"
