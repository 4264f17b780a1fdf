"""Time and memory of the commands other than training, on Keep, by input size."""

import json
import random
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

from pyagent.bundled import get_model_path
from pyagent.emulator.client import Emulator, Setup
from pyagent.movie import Header, Movie
from pyagent.movies.replay import play_inputs, run_boot_sequence
from pyagent.policy import Policy
from training.exploration.actions import RandomActionSampler
from training.models.actor_critic import PixelNetwork
from training.models.onnx_io import Exporter
from training.run.directory import METRICS_FILE

from .commands import ResourceUsage, build_command, measure_command, train_ppo

_SECONDS_PER_ROW = 3
_STEPS_PER_SECOND = 15
# The default LSTM, and one that gives the network ten times as many weights.
_HIDDEN_SIZES = (128, 1088)


class JobBenchmarks:
    def __init__(self, setup: Setup, directory: Path) -> None:
        self._setup = setup
        self._directory = directory
        self._policy_path = get_model_path("keep.onnx")
        self._movie_directory = directory / "episodes"
        self._run_directory = directory / "run"

    def measure_jobs(self, size_factors: Sequence[float]) -> Iterator[dict[str, Any]]:
        """`size_factors`, in ascending order, multiply each job's typical size."""
        jobs: list[tuple[str, str, int, Callable[[int], ResourceUsage]]] = [
            ("eval", "episodes of stage 0", 25, self._measure_eval),
            ("clone, one epoch", "episodes of stage 0", 25, self._measure_clone),
            ("replay, filming the last second", "steps", 10_000, self._measure_replay),
            ("replay to a GIF", "seconds", 10, self._measure_gif),
            ("report", "minutes of training", 20, self._measure_report),
        ]
        for name, unit, typical_size, measure in jobs:
            for size in (max(1, round(typical_size * factor)) for factor in size_factors):
                yield {"job": name, "size": size, "unit": unit, **measure(size)._asdict()}
        for hidden_size in _HIDDEN_SIZES:
            yield from self._measure_export(hidden_size)

    def _run_msxrl(self, *arguments: object) -> ResourceUsage:
        return measure_command(build_command(self._setup, *arguments))

    def _measure_eval(self, episode_count: int) -> ResourceUsage:
        shutil.rmtree(self._movie_directory, ignore_errors=True)
        options = "--stage", 0, "--episodes", episode_count, "--movies", self._movie_directory
        return self._run_msxrl("eval", self._policy_path, *options)

    def _measure_clone(self, episode_count: int) -> ResourceUsage:
        paths = sorted(self._movie_directory.glob("*.movie"))[:episode_count]
        return self._run_msxrl(
            "clone", *paths, "--epochs", 1, "--out", self._directory / f"{episode_count}.onnx"
        )

    def _measure_replay(self, step_count: int) -> ResourceUsage:
        path = self._save_random_movie(step_count)
        return self._run_msxrl(
            "replay", path, "--start=-1", "--out", self._directory / f"end-{step_count}.gif"
        )

    def _measure_gif(self, seconds: int) -> ResourceUsage:
        # The bundled route replays only on the openMSX and C-BIOS that recorded it.
        path = self._save_random_movie(_STEPS_PER_SECOND * (10 + seconds))
        output_path = self._directory / f"{seconds}.gif"
        return self._run_msxrl("replay", path, "--start", 10, "--end", 10 + seconds, "--out", output_path)

    def _save_random_movie(self, step_count: int) -> Path:
        with Emulator.launch(self._setup) as emulator:
            inputs = RandomActionSampler(emulator.game.actions, random.Random(0)).sample_inputs(step_count)
            chunks = [*run_boot_sequence(emulator), *play_inputs(emulator, inputs, "explorer")]
            Movie(Header.from_emulator(emulator), chunks).save(path := self._directory / "random.movie")
        return path

    def _measure_report(self, minutes: int) -> ResourceUsage:
        """Measure a short run whose metrics are repeated to span `minutes`."""
        if not self._run_directory.exists():
            train_ppo(self._setup, self._run_directory, env_count=16, seconds=1)
        path = self._run_directory / METRICS_FILE
        rows = cycle(map(json.loads, path.read_text().splitlines()))
        lines = [
            json.dumps(next(rows) | {"seconds": seconds, "steps": 2000 * seconds}) + "\n"
            for seconds in range(_SECONDS_PER_ROW, 60 * minutes + 1, _SECONDS_PER_ROW)
        ]
        path.write_text("".join(lines))
        return self._run_msxrl("report", self._run_directory)

    def _measure_export(self, hidden_size: int) -> Iterator[dict[str, Any]]:
        metadata = Policy.load(self._policy_path).metadata
        network = PixelNetwork(len(metadata.actions), hidden_size=hidden_size)
        size = {"size": sum(each.numel() for each in network.parameters()), "unit": "weights"}
        exporter = Exporter(network)
        for name in ("export, the first", "export, each later one"):
            start_time = time.perf_counter()
            exporter.export(metadata)
            yield {"job": name, **size, "seconds": time.perf_counter() - start_time, "megabytes": None}
