"""The kinds of fault, and when each is due."""

import random
import sys
from collections import Counter
from enum import StrEnum, auto
from typing import NamedTuple

from .target import TargetPhase


class FaultKind(StrEnum):
    KILL_WORKER_EMULATOR = auto()
    KILL_TRAINER = auto()
    UNTRUSTED_PEER = auto()
    NAN_LOSS = auto()
    KILL_WORKER = auto()
    FULL_DISK = auto()
    KILL_TRAINER_EMULATOR = auto()
    SECOND_PROCESS = auto()
    HANG_WORKER_EMULATOR = auto()
    DAMAGED_CHECKPOINT = auto()
    HANG_TRAINER_EMULATOR = auto()
    HANG_WORKER = auto()
    SIGINT = auto()
    SIGTERM = auto()
    SIGHUP = auto()


SIGNAL_FAULTS = (FaultKind.SIGINT, FaultKind.SIGTERM, FaultKind.SIGHUP)
STOPPING_FAULTS = (FaultKind.KILL_TRAINER, FaultKind.FULL_DISK, FaultKind.DAMAGED_CHECKPOINT, *SIGNAL_FAULTS)
# Faults of each kind in 200. A plan too short for all kinds takes the first.
_SHARES = {
    FaultKind.KILL_WORKER_EMULATOR: 46,
    FaultKind.KILL_TRAINER: 2,
    FaultKind.UNTRUSTED_PEER: 52,
    FaultKind.NAN_LOSS: 10,
    FaultKind.KILL_WORKER: 16,
    FaultKind.FULL_DISK: 2,
    FaultKind.KILL_TRAINER_EMULATOR: 22,
    FaultKind.SECOND_PROCESS: 10,
    FaultKind.HANG_WORKER_EMULATOR: 16,
    FaultKind.DAMAGED_CHECKPOINT: 2,
    FaultKind.HANG_TRAINER_EMULATOR: 8,
    FaultKind.HANG_WORKER: 8,
}
if sys.platform != "win32":  # Windows cannot send them to one process
    _SHARES |= dict.fromkeys(SIGNAL_FAULTS, 2)
# Shares of the duration. Stopping faults come early, so that one process spans both memory measurements.
_STOPPING_WINDOW, _OTHER_WINDOW = 0.2, 0.85
_MIN_SECONDS_FOR_PHASE_FAULTS = 180


class Fault(NamedTuple):
    seconds: float  # since the soak began; while it waits for `phase`, since that phase began
    kind: FaultKind
    phase: TargetPhase | None = None


# Extra faults, for the phases that are too short to be hit by chance.
_PHASE_FAULTS = (
    Fault(2, FaultKind.SIGTERM, TargetPhase.STARTUP),
    Fault(0, FaultKind.KILL_TRAINER_EMULATOR, TargetPhase.EVALUATE),
    Fault(10, FaultKind.HANG_TRAINER_EMULATOR, TargetPhase.EVALUATE),
    Fault(1, FaultKind.SIGINT, TargetPhase.REPORT),
)


def plan_faults(seconds: float, count: int, generator: random.Random) -> list[Fault]:
    """Spread each kind evenly over its window. The stopping faults count as one kind."""
    candidates = [(index / share, kind) for kind, share in _SHARES.items() for index in range(count)]
    kinds = [kind for _, kind in sorted(candidates, key=lambda candidate: candidate[0])[:count]]
    groups = [
        (_OTHER_WINDOW, [kind] * kind_count)
        for kind, kind_count in Counter(kinds).items()
        if kind not in STOPPING_FAULTS
    ]
    groups.append((_STOPPING_WINDOW, [kind for kind in kinds if kind in STOPPING_FAULTS]))
    faults = [
        Fault(window * seconds * (index + generator.random()) / len(group), kind)
        for window, group in groups
        for index, kind in enumerate(group)
    ]
    if seconds >= _MIN_SECONDS_FOR_PHASE_FAULTS:
        faults += [fault for fault in _PHASE_FAULTS if fault.kind in _SHARES]
    return sorted(faults, key=lambda fault: fault.seconds)
