"""Runs `msxrl` as a user does, and reads what it leaves."""

import json
import subprocess
import sys
import time

import torch

from pyagent.cli.main import main
from training.models.onnx_io import load_network

MSXRL = [sys.executable, "-m", "pyagent"]
SMALL = ["--envs", "4", "--workers", "2"]
# Lets the default method reach distillation within a few thousand steps of crossing stage 0.
SMALL_STAGED = [
    "--search.no-use-bundled-route",
    *("--schedule.search-fraction", 1, "--search.expansion.min-rollouts-per-cell", 0.2),
    *("--curriculum.starts.states-per-stage", 10, "--distillation.replay-capacity", 200),
    *("--distillation.replay-ratio", 1, "--teacher.replay-capacity", 5000, "--teacher.replay-ratio", 4),
    *("--teacher.min-replay-steps", 500),
]


def run_main(capsys, *arguments):
    """Returns the JSON result of a command that runs in this process."""
    code = main([*map(str, arguments), "--json"])
    output = capsys.readouterr()
    assert code == 0, output.err
    return json.loads(output.out)


def start_process(*arguments, **options):
    return subprocess.Popen(
        [*MSXRL, *map(str, arguments), "--json"], stdout=subprocess.PIPE, text=True, **options
    )


def read_rows(run, name="metrics.jsonl"):
    path = run / name
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def read_event_codes(run):
    return [event.get("code") for event in read_rows(run, "events.jsonl")]


def read_files(directory):
    """Every file's content, but for the empty lock file."""
    paths = [path for path in directory.rglob("*") if path.is_file() and path.name != "lock"]
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_same_weights(first_path, second_path, tolerance=0):
    first, second = (load_network(path)[0].state_dict() for path in (first_path, second_path))
    torch.testing.assert_close(first, second, rtol=0, atol=tolerance)
