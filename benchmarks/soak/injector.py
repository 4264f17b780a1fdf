"""Restarts the run until its time is up, injects faults as they fall due, and records the outcomes."""

import random
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from .faults import FaultActions
from .launcher import FULL_DISK_TRIGGER
from .plan import STOPPING_FAULTS, Fault, FaultKind, plan_faults
from .target import TargetPhase, TargetRun, is_running

_POLL_SECONDS = 0.25
_MIN_GAP_SHARE = 1 / 3  # of the mean time between faults; it spaces out overdue faults
_SEQUENCE_GAP_SECONDS = 1
_EXIT_TIMEOUT_SECONDS = 60  # for a trainer that should have ended
_CLEANUP_TIMEOUT_SECONDS = 10  # for its descendants
_MIN_INVOCATION_SECONDS = 15  # added to the slowest startup so far
_MAX_UNPROVOKED_EXITS = 20


class InvocationExit(NamedTuple):
    cause: FaultKind | None  # None if the trainer exited by itself
    phase: TargetPhase
    code: int | None
    seconds: float  # from the fault to the exit
    output: str


class MemorySample(NamedTuple):
    seconds: float
    phase: TargetPhase
    trainer_megabytes: float
    descendant_megabytes: float


class FaultInjector:
    def __init__(
        self, directory: Path, seconds: float, fault_count: int, seed: int, sequence: Sequence[FaultKind] = ()
    ) -> None:
        """A `sequence` replaces the timed plan, and the soak's time ends with its last fault."""
        generator = random.Random(seed)
        self.seconds = seconds
        self.target = TargetRun(directory, seed)
        self.actions = FaultActions(self.target, generator)
        self.pending = [Fault(0, kind) for kind in sequence] or plan_faults(seconds, fault_count, generator)
        self.injected: list[Fault] = []  # with the actual times and phases
        self.exits: list[InvocationExit] = []
        self.memory_samples: list[MemorySample] = []
        self.leaked_processes: list[str] = []
        self._is_sequence = bool(sequence)
        self._min_gap = _SEQUENCE_GAP_SECONDS if sequence else _MIN_GAP_SHARE * seconds / max(fault_count, 1)
        self._phase_start = self._max_startup_seconds = 0.0
        self._start_time = time.monotonic()

    def run_soak(self) -> None:
        target = self.target
        try:
            while sum(not each.cause for each in self.exits) < _MAX_UNPROVOKED_EXITS:
                self.exits.append(outcome := self._run_invocation())
                self._print_progress(f"exit code {outcome.code}, cause: {outcome.cause or 'none'}")
                is_finished = not outcome.cause and (not outcome.code or self._elapsed >= self.seconds)
                if is_finished or outcome.phase == TargetPhase.REPORT:
                    break
            deadline = self._elapsed + _CLEANUP_TIMEOUT_SECONDS
            while any(map(is_running, target.processes)) and self._elapsed < deadline:
                time.sleep(_POLL_SECONDS)
        finally:
            for process in filter(is_running, target.processes):
                with suppress(psutil.NoSuchProcess):
                    self.leaked_processes.append(process.name())
                    process.kill()

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._start_time

    def _run_invocation(self) -> InvocationExit:
        target = self.target
        (target.trigger_directory / FULL_DISK_TRIGGER).unlink(missing_ok=True)
        seconds = max(self.seconds - self._elapsed, self._max_startup_seconds + _MIN_INVOCATION_SECONDS)
        target.start_trainer(seconds)
        deadline, stop, previous_phase = self._elapsed + seconds + _EXIT_TIMEOUT_SECONDS, None, None
        while not stop and target.trainer.poll() is None and self._elapsed < deadline:
            time.sleep(_POLL_SECONDS)
            megabytes = target.measure_megabytes()
            if (phase := target.read_phase()) != previous_phase:
                previous_phase, self._phase_start = phase, self._elapsed
            self.memory_samples.append(MemorySample(self._elapsed, phase, *megabytes))
            if phase == TargetPhase.STARTUP:
                self._max_startup_seconds = max(self._max_startup_seconds, self._elapsed - self._phase_start)
            fault = self._inject_due_fault(phase)
            stop = fault if fault and fault.kind in STOPPING_FAULTS else None
        try:
            code = target.trainer.wait(_EXIT_TIMEOUT_SECONDS if stop else 0)
        except psutil.TimeoutExpired:
            target.trainer.kill()
            code = target.trainer.wait()
        if stop:
            return InvocationExit(stop.kind, phase, code, self._elapsed - stop.seconds, target.read_output())
        return InvocationExit(None, target.read_phase(), code, 0, target.read_output())

    def _inject_due_fault(self, phase: TargetPhase) -> Fault | None:
        """Inject the first fault that is due and has a target."""
        for fault in self.pending[: 1 if self._is_sequence else None]:
            if self._is_due(fault, phase) and self.actions.inject_fault(fault.kind, phase):
                self.pending.remove(fault)
                self.injected.append(injected := Fault(self._elapsed, fault.kind, phase))
                self._print_progress(f"{fault.kind} in phase {phase}")
                if self._is_sequence and not self.pending:
                    self.seconds = self._elapsed
                return injected
        return None

    def _is_due(self, fault: Fault, phase: TargetPhase) -> bool:
        now = self._elapsed
        if fault.phase:
            return fault.phase == phase and fault.seconds <= now - self._phase_start
        is_due = fault.seconds <= now and (
            not self.injected or now - self.injected[-1].seconds >= self._min_gap
        )
        if fault.kind in STOPPING_FAULTS:
            return (
                is_due
                and now < self.seconds
                and not self.actions.has_unresolved_fault()
                and self.target.has_progressed()
            )
        # A phase that has had no fault gets one early.
        return phase != TargetPhase.STARTUP and (is_due or all(each.phase != phase for each in self.injected))

    def _print_progress(self, text: str) -> None:
        minutes, seconds = divmod(int(self._elapsed), 60)
        print(f"{minutes}:{seconds:02}  {text}", file=sys.stderr)
