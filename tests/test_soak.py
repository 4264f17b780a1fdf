import json
import random
import subprocess
import sys
from collections import Counter

import pytest
from msxrl_benchmarks.soak.checks import find_curve_errors, is_clean_exit
from msxrl_benchmarks.soak.injector import InvocationExit
from msxrl_benchmarks.soak.plan import STOPPING_FAULTS, FaultKind, plan_faults
from msxrl_benchmarks.soak.target import TargetPhase, TargetRun

SEQUENCE = (
    FaultKind.KILL_TRAINER_EMULATOR,
    FaultKind.SECOND_PROCESS,
    FaultKind.UNTRUSTED_PEER,
    FaultKind.KILL_WORKER_EMULATOR,
    FaultKind.KILL_WORKER,
    FaultKind.NAN_LOSS,
    FaultKind.FULL_DISK,
)


def test_a_sequence_of_faults_is_injected_whole_and_passes_every_check():
    command = [sys.executable, "-m", "msxrl_benchmarks.soak", "--json", "--minutes", "5", "--episodes", "1"]
    command += ["--sequence", *(kind.name for kind in SEQUENCE)]
    process = subprocess.run(command, stdout=subprocess.PIPE, timeout=600)
    result = json.loads(process.stdout)
    assert result["checks"] == {
        "every fault was injected": True,
        "every exit was requested and clean": True,
        "every second process was refused": True,
        "every NaN loss was rolled back": True,
        "no process is left": True,
        "no temporary file is left": True,
        "the curves have no gap or repeat": True,
    }, json.dumps(result, indent=1)
    assert result["faults_by_kind"] == dict.fromkeys(SEQUENCE, 1)
    assert (result["invocations"], process.returncode) == (2, 0)


def test_a_full_plan_has_every_kind_and_stops_the_trainer_only_in_its_first_fifth():
    faults = [fault for fault in plan_faults(1800, 200, random.Random(0)) if not fault.phase]
    counts = Counter(fault.kind for fault in faults)
    assert (counts.total(), set(counts), counts[FaultKind.SIGHUP]) == (200, set(FaultKind), 2)
    assert max(fault.seconds for fault in faults if fault.kind in STOPPING_FAULTS) <= 360


@pytest.mark.parametrize(
    ("cause", "code", "output", "expected"),
    [
        (None, 0, "", True),
        (None, 1, "", False),
        (FaultKind.SIGHUP, 130, "", True),
        (FaultKind.SIGHUP, -1, "", False),
        (FaultKind.FULL_DISK, 1, "the disk is full", True),
        (FaultKind.FULL_DISK, 1, "Traceback: the disk is full", False),
    ],
)
def test_an_exit_is_clean_only_with_the_code_and_message_of_its_cause(cause, code, output, expected):
    assert is_clean_exit(InvocationExit(cause, TargetPhase.TEACH, code, 1, output)) is expected


def test_a_gap_between_metric_rows_is_reported(tmp_path):
    target = TargetRun(tmp_path, 0)
    target.run_directory.mkdir()
    rows = [{"since": 0, "steps": 5, "seconds": 1}, {"since": 6, "steps": 9, "seconds": 2}]
    (target.run_directory / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert find_curve_errors(target)[0] == "the row from 6 to 9 follows 5"
