"""What a run writes and shows as it trains: curves, the live display, latest.onnx and the report."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from pyagent.files import write_atomically
from training.report.diagnoses import diagnose
from training.run.budget import Budget
from training.run.display import StatusDisplay
from training.run.metrics import MetricsWriter
from training.run.rows import Phase
from training.sampling.rollout import EpisodeSummary
from training.sampling.sampler import WORKER_LOST, Batch
from training.trainer import Callback

_ROW_INTERVAL_SECONDS = 3
_REPORT_INTERVAL_SECONDS = 120


class MetricsCallback(Callback):
    """Writes a row of metrics every few seconds, and one that ends at each checkpoint."""

    def __init__(self, writer: MetricsWriter, budget: Budget) -> None:
        self._writer, self._budget = writer, budget
        self._phase = ""
        self._row_seconds = budget.deadline.elapsed_seconds

    def on_phase_start(self, phase: Phase, description: str, steps: int) -> None:
        self._write_row(steps)
        self._phase = phase

    def on_batch(self, batch: Batch, steps: int) -> None:
        rollout = batch.rollout
        self._writer.add({"charts/policy_lag": batch.lag})
        # At an episode's first step the state is zero, whatever the LSTM does.
        if (hidden := rollout.state[0, ~rollout.starts[0], 0]).size:
            self._writer.add({"charts/hidden_norm": float(np.linalg.norm(hidden, axis=-1).mean())})
        if self._phase == Phase.TEACH:
            return
        # Each episode gets a step of its own in TensorBoard.
        for offset, episode in enumerate(rollout.episodes, 1 - len(rollout.episodes)):
            self._writer.add_episode(_get_episode_metrics(episode), episode["reason"], steps + offset)
        for _ in range(batch.lost_episode_count):
            self._writer.add_episode({}, WORKER_LOST, steps)

    def on_metrics(self, metrics: Mapping[str, float]) -> None:
        self._writer.add(metrics)

    def on_progress(self, steps: int) -> None:
        if self._budget.deadline.elapsed_seconds - self._row_seconds >= _ROW_INTERVAL_SECONDS:
            self._write_row(steps)

    def on_checkpoint(self, steps: int) -> None:
        self._write_row(steps)
        self._writer.sync()

    def _write_row(self, steps: int) -> None:
        if step_count := steps - self._writer.row_steps:
            now = self._budget.deadline.elapsed_seconds
            self._writer.add({"charts/steps_per_second": step_count / (now - self._row_seconds)})
            self._writer.write_row(steps, self._budget.previous_seconds + now, self._phase)
            self._row_seconds = now


def _get_episode_metrics(episode: EpisodeSummary) -> dict[str, float]:
    return {
        "episode/return": sum(episode["rewards"].values()),
        "episode/length": episode["steps"],
        "episode/rooms": episode["rooms"],
        "episode/stages_cleared": episode["stages_cleared"],
        **{f"rewards/{name}": value for name, value in episode["rewards"].items()},
    }


class DisplayCallback(Callback):
    """Shows `status`, which the pipeline fills in, after each new row of `writer`."""

    def __init__(
        self,
        display: StatusDisplay,
        status: dict[str, str],
        writer: MetricsWriter,
        budget: Budget,
        rewards: Mapping[str, float],
    ) -> None:
        self._display, self._status, self._writer, self._budget, self._rewards = (
            display,
            status,
            writer,
            budget,
            rewards,
        )
        self._shown_steps = writer.row_steps

    def on_phase_start(self, phase: Phase, description: str, steps: int) -> None:
        self._status.pop("search", None)
        self._status["phase"] = description

    def on_progress(self, steps: int) -> None:
        if self._shown_steps == self._writer.row_steps:
            return
        self._shown_steps, rows = self._writer.row_steps, list(self._writer.recent_rows)
        self._status["steps"] = f"{steps:,} ({rows[-1]['charts/steps_per_second']:,.0f} a second)"
        diagnoses: Sequence[str] = diagnose(rows, self._rewards)
        extra = {"diagnosis": " ".join(diagnoses)} if diagnoses else {}
        self._display.show_status(self._status | extra, self._budget)


class LatestPolicyCallback(Callback):
    """Writes the newest policy at each checkpoint that has new steps."""

    def __init__(self, path: Path, export_policy: Callable[[], bytes], steps: int) -> None:
        self._path, self._export_policy, self._initial_steps = path, export_policy, steps

    def on_checkpoint(self, steps: int) -> None:
        if steps != self._initial_steps or not self._path.exists():
            write_atomically(self._path, self._export_policy())


class ReportCallback(Callback):
    """Refreshes the report every two minutes, without the parts that need an emulator."""

    def __init__(self, run_directory: Path, budget: Budget) -> None:
        self._run_directory, self._budget = run_directory, budget
        self._report_seconds = budget.deadline.elapsed_seconds

    def on_progress(self, steps: int) -> None:
        now = self._budget.deadline.elapsed_seconds
        if self._budget.remaining and now - self._report_seconds >= _REPORT_INTERVAL_SECONDS:
            from training.report.page import write_report  # matplotlib would delay the first step

            self._report_seconds = now
            write_report(self._run_directory, None, 0)
