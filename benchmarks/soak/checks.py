"""The measurements of a soak, and the checks on them."""

import logging
import time
from collections import Counter
from contextlib import closing
from itertools import pairwise
from statistics import median
from typing import Any

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pyagent.emulator.client import Setup
from pyagent.errors import MsxError
from pyagent.evaluation.runner import Evaluation
from pyagent.evaluation.statistics import compute_scores
from pyagent.files import PARTIAL_SUFFIX
from pyagent.policy import Policy
from training.run.checkpoints import Checkpoints
from training.run.directory import POLICY_FILE, TENSORBOARD_DIRECTORY
from training.run.events import EventCode

from .injector import FaultInjector, InvocationExit, MemorySample
from .launcher import NAN_LOSS_TRIGGER
from .plan import SIGNAL_FAULTS, FaultKind
from .target import TargetPhase, TargetRun

_FULL_SOAK_SECONDS = 1800
_MAX_STOP_SECONDS = 5
_MAX_MEMORY_GROWTH = 0.1
_MIN_SUCCESS_RATE = 0.8
_COMPARED_METRIC = "charts/steps_per_second"  # every row has it
_SCORED_STAGES = (0, 1)
# The other phases have 16 more emulators, or no workers.
_MEMORY_PHASES = (TargetPhase.EXPLORE, TargetPhase.TEACH, TargetPhase.DISTIL, TargetPhase.PPO)
_COUNTED_EVENTS = (
    EventCode.EMULATOR_REPLACED,
    EventCode.WORKER_REPLACED,
    EventCode.ROLLBACK,
    EventCode.CHECKPOINT_DAMAGED,
)


def evaluate_soak(injector: FaultInjector, episodes: int) -> dict[str, Any]:
    """Return the measurements, with `checks`, and the `skipped_checks` that this soak did not exercise."""
    target = injector.target
    kinds, events = Counter(fault.kind for fault in injector.injected), target.count_events()
    signal_exits = [each for each in injector.exits if each.cause in SIGNAL_FAULTS]
    leftovers = [*target.temporary_directory.iterdir(), *target.run_directory.rglob(f"*{PARTIAL_SUFFIX}")]
    result: dict[str, Any] = {
        "minutes": injector.seconds / 60,
        "steps": target.read_steps(),
        "invocations": target.invocation_count,
        "faults": kinds.total(),
        "faults_by_kind": {str(kind): count for kind, count in kinds.items()},
        "faults_by_phase": dict(Counter(str(fault.phase) for fault in injector.injected)),
        "faults_missed": [f"{fault.kind} {fault.phase or ''}".strip() for fault in injector.pending],
        "logged": {str(code): events[code] for code in _COUNTED_EVENTS},
        "stop_seconds": [[str(each.phase), round(each.seconds, 1)] for each in signal_exits],
        "unclean_exits": [
            f"code {each.code}, cause {each.cause or 'none'}, phase {each.phase}: {each.output[-300:]}"
            for each in injector.exits
            if not is_clean_exit(each)
        ],
        # A refused process may not write to the run, so it has no event.
        "second_processes_not_refused": [
            name
            for name, process in injector.actions.second_processes.items()
            if process.poll() != 1 or "another process" not in target.read_output(name)
        ],
        "processes_left": injector.leaked_processes,
        "files_left": sorted(path.name for path in leftovers),
        "curve_errors": find_curve_errors(target),
        "megabytes": (memory := _summarize_memory(injector)),
        "success": (
            success := {stage: _measure_success(injector, stage, episodes) for stage in _SCORED_STAGES}
        ),
    }
    nan_loss_count = kinds[FaultKind.NAN_LOSS] - (target.trigger_directory / NAN_LOSS_TRIGGER).exists()
    damaged_count, is_full_soak = kinds[FaultKind.DAMAGED_CHECKPOINT], injector.seconds >= _FULL_SOAK_SECONDS
    # Each check has whether it applies, and whether it passed.
    checks = {
        "every fault was injected": (True, all(fault.phase for fault in injector.pending)),
        "every exit was requested and clean": (True, not result["unclean_exits"]),
        "every signal stopped the run in under 5 s": (
            signal_exits,
            all(each.seconds < _MAX_STOP_SECONDS for each in signal_exits),
        ),
        "every second process was refused": (
            kinds[FaultKind.SECOND_PROCESS],
            not result["second_processes_not_refused"],
        ),
        "every NaN loss was rolled back": (nan_loss_count, events[EventCode.ROLLBACK] >= nan_loss_count),
        "every damaged checkpoint was reported": (
            damaged_count,
            events[EventCode.CHECKPOINT_DAMAGED] >= damaged_count,
        ),
        "no process is left": (True, not result["processes_left"]),
        "no temporary file is left": (True, not result["files_left"]),
        "the curves have no gap or repeat": (True, not result["curve_errors"]),
        "memory grew by under 10%": (
            is_full_soak,
            memory["end"] <= (1 + _MAX_MEMORY_GROWTH) * memory["at_a_third"],
        ),
        "stages 0 and 1 are cleared in 80%": (is_full_soak, min(success.values()) >= _MIN_SUCCESS_RATE),
    }
    return result | {
        "skipped_checks": [name for name, (applies, _) in checks.items() if not applies],
        "checks": {name: passed for name, (applies, passed) in checks.items() if applies},
    }


def format_result(result: dict[str, Any]) -> str:
    lines = [f"{name.replace('_', ' ')}: {value}" for name, value in result.items() if name != "checks"]
    checks = [f"{'ok' if passed else 'FAILED':<8}{name}" for name, passed in result["checks"].items()]
    return "\n".join([*lines, "", *checks])


def is_clean_exit(outcome: InvocationExit) -> bool:
    if outcome.cause == FaultKind.FULL_DISK:  # no event can be written
        return (
            outcome.code == 1 and "the disk is full" in outcome.output and "Traceback" not in outcome.output
        )
    if outcome.cause in SIGNAL_FAULTS:
        # Before the run opens and after it closes, a signal has its default effect.
        return outcome.phase in (TargetPhase.STARTUP, TargetPhase.REPORT) or outcome.code in (0, 130)
    return bool(outcome.cause) or outcome.code == 0


def find_curve_errors(target: TargetRun) -> list[str]:
    """Rows must be contiguous and end at the checkpoint, and TensorBoard must have the same points."""
    rows, errors = target.read_rows(), list[str]()
    for previous, row in pairwise([{"steps": 0, "seconds": 0}, *rows]):
        if not previous["steps"] == row["since"] < row["steps"] or previous["seconds"] > row["seconds"]:
            errors.append(f"the row from {row['since']} to {row['steps']} follows {previous['steps']}")
    steps = [row["steps"] for row in rows]
    try:
        if Checkpoints(target.run_directory).load(errors.append)["counters"]["steps"] != max(
            steps, default=0
        ):
            errors.append("the last row's steps differ from the last checkpoint's")
        logging.getLogger("tensorboard").setLevel(logging.ERROR)  # it warns of each resumption
        board = EventAccumulator(str(target.run_directory / TENSORBOARD_DIRECTORY), {"scalars": 0}).Reload()
        points = board.Scalars(_COMPARED_METRIC) if _COMPARED_METRIC in board.Tags()["scalars"] else []
        if [point.step for point in points] != steps:
            errors.append("TensorBoard's points differ from the rows")
    except Exception as error:  # the other measurements must still be reported
        errors.append(repr(error))
    return errors


def _summarize_memory(injector: FaultInjector) -> dict[str, Any]:
    """Each figure is a median over a thirtieth of the duration: one minute in a full soak."""
    samples = [sample for sample in injector.memory_samples if sample.phase in _MEMORY_PHASES]
    duration = injector.seconds

    def compute_medians(end_seconds: float) -> tuple[int, int]:
        earlier = [s for s in samples if s.seconds <= end_seconds] or [
            MemorySample(0, TargetPhase.STARTUP, 0, 0)
        ]
        window = [s for s in earlier if s.seconds >= earlier[-1].seconds - duration / 30]
        return (
            round(median(sample.trainer_megabytes for sample in window)),
            round(median(sample.descendant_megabytes for sample in window)),
        )

    return {
        "at_a_third": sum(compute_medians(duration / 3)),
        "end": sum(compute_medians(duration)),
        "trainer_and_others_by_tenths": [compute_medians(duration * tenth / 10) for tenth in range(1, 11)],
    }


def _measure_success(injector: FaultInjector, stage: int, episodes: int) -> float:
    """Return the share of `episodes` that succeed within a tenth of the soak's duration: a lower bound."""
    try:
        policy = Policy.load(injector.target.run_directory / POLICY_FILE)
        with closing(Evaluation(policy, Setup(), episodes, stage)) as evaluation:
            deadline = time.monotonic() + injector.seconds / 10
            results = [each for each, _ in evaluation.play(episodes, 0, lambda: time.monotonic() > deadline)]
    except MsxError:
        return 0.0
    return round(compute_scores(results).success_count / episodes, 3)
