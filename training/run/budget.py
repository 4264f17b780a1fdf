"""What an invocation may spend: wall time, or environment steps."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass


class Deadline:
    """The wall time of an invocation. A stop request ends it early."""

    def __init__(self, seconds: float = math.inf) -> None:
        self.seconds = seconds
        self.interrupted = False
        self._start_time = time.monotonic()

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def remaining_seconds(self) -> float:
        return 0.0 if self.interrupted else max(0.0, self.seconds - self.elapsed_seconds)


@dataclass(frozen=True)
class Budget:
    """A read-only view of an invocation's allowance, from which every schedule takes its shares.

    The unit of `total`, `used` and `remaining` is steps if `step_limit` is set, and seconds otherwise. In
    steps, no decision depends on the clock, so a seed reproduces the run.
    """

    deadline: Deadline
    step_limit: int | None
    get_step_count: Callable[[], int]  # of this invocation
    reserved_seconds: float = 0.0  # at the end of `deadline`, for the work that follows
    previous_steps: int = 0  # of the run's earlier invocations
    previous_seconds: float = 0.0

    @property
    def total(self) -> float:
        return self.step_limit or self.deadline.seconds - self.reserved_seconds

    @property
    def used(self) -> float:
        return self.get_step_count() if self.step_limit else self.deadline.elapsed_seconds

    @property
    def remaining(self) -> float:
        return 0.0 if self.is_out_of_time() else max(0.0, self.total - self.used)

    @property
    def run_progress(self) -> float:
        """The used share of this invocation and all earlier ones together, from 0 to 1."""
        return min(1.0, (self._previous + self.used) / (self._previous + self.total))

    def is_out_of_time(self) -> bool:
        """Work that makes no counted steps stops on this, and not on `remaining`."""
        return self.deadline.remaining_seconds <= self.reserved_seconds

    def convert_to_steps(self, amount: float) -> float:
        """Estimates the steps in `amount` of this budget's unit, at the run's mean rate."""
        if self.step_limit:
            return amount
        return amount * (self.previous_steps + self.get_step_count()) / (self._previous + self.used)

    @property
    def _previous(self) -> float:
        return self.previous_steps if self.step_limit else self.previous_seconds
