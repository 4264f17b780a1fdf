"""How time and memory scale with screen mode, observation type, env count and input size."""

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from pyagent.emulator.client import Emulator, Setup
from pyagent.system import CorePinning, get_cpu_count
from pyagent.video.camera import Camera, View

from . import commands, decoding, stepping
from .jobs import JobBenchmarks

type TableRow = dict[str, Any]
_TABLE_TITLES = {
    "modes": "Microseconds per frame, by screen mode",
    "observations": "Steps per second of one env, by observation type",
    "envs": "The vector env",
    "agent": "The playing agent",
    "jobs": "Commands, by input size",
}


def measure_scaling(
    setup: Setup,
    seconds: float,
    env_counts: Sequence[int] = (1, 2, 4, 8, 16, 32, 64),
    size_factors: Sequence[float] = (0.1, 1, 10),
) -> dict[str, Any]:
    result: dict[str, Any] = {"cores": get_cpu_count()}
    with tempfile.TemporaryDirectory() as directory:
        tables = (
            _measure_screen_modes(setup, seconds / 40),
            _measure_observation_types(setup, seconds / 2),
            _measure_env_counts(setup, seconds / 2, env_counts),
            _measure_agent(setup),
            JobBenchmarks(setup, Path(directory)).measure_jobs(size_factors),
        )
        for name, rows in zip(_TABLE_TITLES, tables, strict=True):
            print(f"measuring {name}", file=sys.stderr)
            result[name] = list(rows)
    return result


def format_tables(result: dict[str, Any]) -> str:
    def format_cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else str(value or "")

    lines = [f"Keep, {result['cores']} cores."]
    for name, title in _TABLE_TITLES.items():
        columns = [column.replace("_", " ") for column in result[name][0]]
        rows = [columns, ["---"] * len(columns), *(map(format_cell, row.values()) for row in result[name])]
        lines += ["", f"{title}:", "", *(f"| {' | '.join(row)} |" for row in rows)]
    return "\n".join(lines)


def _measure_screen_modes(setup: Setup, seconds: float) -> Iterator[TableRow]:
    """A read is one round trip for the VRAM ranges that the mode needs, whatever they contain."""
    decode_times = decoding.measure()
    with Emulator.launch(setup) as emulator:
        for mode in decoding.REGISTERS:
            row: TableRow = {"mode": mode}
            for obs_type in ("grayscale", "rgb"):
                ranges = Camera(View(obs_type)).ranges(decoding.get_mode_registers(mode))
                with CorePinning(emulator.thread_ids):
                    read_rate = stepping.measure_call_rate(partial(emulator.read_video, ranges), seconds)
                row[f"{obs_type}_read"] = 1e6 / read_rate
                row[f"{obs_type}_decode"] = decode_times[f"{mode}_{obs_type}"]
            yield row


def _measure_observation_types(setup: Setup, seconds: float) -> Iterator[TableRow]:
    for obs_type in ("none", "ram", "grayscale", "rgb"):
        row: TableRow = {"obs_type": obs_type}
        for frame_stack in (1, 4, 40):
            env = stepping.make_env(setup, obs_type=obs_type, frame_stack=frame_stack)
            row[f"stack_of_{frame_stack}"] = stepping.measure_env(env, seconds)
        yield row


def _measure_env_counts(setup: Setup, seconds: float, env_counts: Sequence[int]) -> Iterator[TableRow]:
    for env_count in env_counts:
        start_time = time.perf_counter()
        with closing(stepping.make_vector_env(setup, env_count)) as envs:
            startup_seconds = time.perf_counter() - start_time
            rate = stepping.measure_vector_env(envs, seconds)
            megabytes = max(commands.get_resident_megabytes(each.pid) for each in psutil.Process().children())
        yield {
            "envs": env_count,
            "seconds_to_start": startup_seconds,
            "steps_a_second": rate,
            "emulator_megabytes": megabytes,
        }


def _measure_agent(setup: Setup) -> Iterator[TableRow]:
    """Yield the run with the median start-up time of three."""
    usage, private_megabytes = sorted(commands.measure_agent_startup(setup) for _ in range(3))[1]
    yield {
        "seconds_to_start": usage.seconds,
        "megabytes": usage.megabytes,
        "without_libraries": private_megabytes,
    }
