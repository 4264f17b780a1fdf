"""A run's curves, for TensorBoard and as metrics.jsonl."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from training.run.directory import METRICS_FILE, TENSORBOARD_DIRECTORY
from training.run.json_lines import JsonLinesFile
from training.run.rows import EPISODE_METRIC_PREFIXES
from training.run.tensorboard_writer import TensorBoardWriter

_RECENT_ROW_COUNT = 1200  # about an hour


def read_last_position(run_directory: Path) -> tuple[int, float]:
    """Returns the steps and seconds of the last row of metrics.jsonl, or zeros."""
    rows = JsonLinesFile(run_directory / METRICS_FILE).read_entries(
        lambda row: min(row["steps"], row["seconds"]) >= 0
    )
    return (int(rows[-1]["steps"]), float(rows[-1]["seconds"])) if rows else (0, 0.0)


class MetricsWriter:
    """Averages each metric until `write_row` is called."""

    def __init__(self, run_directory: Path, steps: int, end_reasons: Sequence[str]) -> None:
        """Drops the rows after `steps`, which is where the run resumes.

        Each of `end_reasons` has a curve from the start. Any other gets one when an episode ends with it.
        """
        self._file = JsonLinesFile(run_directory / METRICS_FILE)
        self.recent_rows = deque(
            self._file.retain_entries(lambda row: row["steps"] <= steps), _RECENT_ROW_COUNT
        )
        self.row_steps = steps  # at the end of the last row
        self._tensorboard = TensorBoardWriter(run_directory / TENSORBOARD_DIRECTORY, steps)
        self._pending: dict[str, list[float]] = defaultdict(list)
        self._reason_counts = Counter(dict.fromkeys(end_reasons, 0))

    def add(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._pending[name].append(value)

    def add_episode(self, metrics: Mapping[str, float], end_reason: str, steps: int) -> None:
        """TensorBoard gets a point for each episode, and metrics.jsonl their mean."""
        self.add(metrics)
        self._reason_counts[end_reason] += 1
        reasons = {f"reasons/{name}": float(name == end_reason) for name in self._reason_counts}
        self._tensorboard.add({**metrics, **reasons}, steps)

    def write_row(self, steps: int, seconds: float, phase: str) -> None:
        pending, self._pending = self._pending, defaultdict(list)
        means = {name: fmean(values) for name, values in pending.items()}
        if episode_count := self._reason_counts.total():
            means |= {f"reasons/{name}": count / episode_count for name, count in self._reason_counts.items()}
        self._reason_counts = Counter(dict.fromkeys(self._reason_counts, 0))
        self._tensorboard.add(
            {k: v for k, v in means.items() if not k.startswith(EPISODE_METRIC_PREFIXES)}, steps
        )
        self._tensorboard.flush()
        position = {"steps": steps, "since": self.row_steps, "seconds": round(seconds, 1), "phase": phase}
        self.recent_rows.append(position | {name: float(f"{value:.5g}") for name, value in means.items()})
        self._file.append(self.recent_rows[-1])
        self.row_steps = steps

    def sync(self) -> None:
        self._file.sync()
