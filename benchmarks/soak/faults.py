"""Causes each kind of fault, in the run under test and nowhere else."""

import random
import signal
from pathlib import Path

import psutil

from training.run.events import EventCode

from .launcher import FULL_DISK_TRIGGER, NAN_LOSS_TRIGGER
from .plan import FaultKind
from .target import ProcessRole, TargetPhase, TargetRun
from .untrusted_peer import send_malformed_messages

_LEARNING_PHASES = (TargetPhase.TEACH, TargetPhase.DISTIL, TargetPhase.PPO)
_PROCESS_FAULTS = {
    FaultKind.KILL_WORKER: (ProcessRole.WORKER, psutil.Process.kill),
    FaultKind.HANG_WORKER: (ProcessRole.WORKER, psutil.Process.suspend),
    FaultKind.KILL_WORKER_EMULATOR: (ProcessRole.WORKER_EMULATOR, psutil.Process.kill),
    FaultKind.HANG_WORKER_EMULATOR: (ProcessRole.WORKER_EMULATOR, psutil.Process.suspend),
    FaultKind.KILL_TRAINER_EMULATOR: (ProcessRole.TRAINER_EMULATOR, psutil.Process.kill),
    FaultKind.HANG_TRAINER_EMULATOR: (ProcessRole.TRAINER_EMULATOR, psutil.Process.suspend),
}


class FaultActions:
    def __init__(self, target: TargetRun, generator: random.Random) -> None:
        self._target, self._generator = target, generator
        self.second_processes: dict[str, psutil.Popen] = {}  # by output name
        self._nan_loss_count = 0
        self._checkpoints_at_nan_loss: list[Path] | None = None

    def inject_fault(self, kind: FaultKind, phase: TargetPhase) -> bool:
        """Return False if the fault has no target at present."""
        try:
            return self._inject_fault(kind, phase)
        except psutil.NoSuchProcess, psutil.AccessDenied:  # the target is exiting
            return False

    def has_unresolved_fault(self) -> bool:
        """Return whether stopping the trainer now would hide the outcome of an earlier fault.

        A second process would acquire the run, and a NaN loss would have no rollback event.
        """
        return (
            any(process.poll() is None for process in self.second_processes.values())
            or self._target.count_events()[EventCode.ROLLBACK] < self._nan_loss_count
        )

    def _inject_fault(self, kind: FaultKind, phase: TargetPhase) -> bool:
        target, trainer = self._target, self._target.trainer
        match kind:
            case _ if kind in _PROCESS_FAULTS:
                role, action = _PROCESS_FAULTS[kind]
                if not (processes := target.find_processes(role)):
                    return False
                action(self._generator.choice(processes))
            case FaultKind.UNTRUSTED_PEER:
                process = self._generator.choice([trainer, *target.find_processes(ProcessRole.WORKER)])
                return send_malformed_messages(process, self._generator)
            case FaultKind.SECOND_PROCESS:
                if phase in (
                    TargetPhase.EVALUATE,
                    TargetPhase.REPORT,
                ):  # the trainer may exit before it starts
                    return False
                name = f"second-process-{len(self.second_processes) + 1}"
                self.second_processes[name] = target.spawn_process(1, name)
            case FaultKind.NAN_LOSS:
                return phase in _LEARNING_PHASES and self._trigger_nan_loss()
            case FaultKind.FULL_DISK:
                if phase == TargetPhase.VALIDATE:  # it may write nothing for longer than the exit timeout
                    return False
                (target.trigger_directory / FULL_DISK_TRIGGER).touch()
            case FaultKind.DAMAGED_CHECKPOINT:
                return self._damage_checkpoint()
            case FaultKind.KILL_TRAINER:
                trainer.kill()
            case _:
                trainer.send_signal(signal.Signals[kind.name])
        return True

    def _trigger_nan_loss(self) -> bool:
        """At most one for each checkpoint: the trainer is meant to stop after repeated rollbacks to one."""
        trigger, checkpoints = (
            self._target.trigger_directory / NAN_LOSS_TRIGGER,
            self._target.list_checkpoints(),
        )
        if trigger.exists() or checkpoints[-1:] == self._checkpoints_at_nan_loss:
            return False
        self._checkpoints_at_nan_loss = checkpoints[-1:]
        self._nan_loss_count += 1
        trigger.touch()
        return True

    def _damage_checkpoint(self) -> bool:
        """Simulate a power cut on a disk that ignores fsync: kill the trainer, and truncate a checkpoint."""
        if len(self._target.list_checkpoints()) < 2:
            return False
        self._target.trainer.kill()
        self._target.trainer.wait()
        newest = self._target.list_checkpoints()[-1]
        newest.write_bytes(newest.read_bytes()[: newest.stat().st_size // 2])
        return True
