"""A run's curves, or several runs' together. Titles and legends are left to the page."""

import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.typing import NDArray

from training.report.run_data import RunData
from training.run.rows import EPISODE_METRIC_PREFIXES, is_curriculum_row

MAX_POINTS = 150  # per line
type Line = NDArray[np.float64]  # (2, points): seconds, and the value

_GAP_FACTOR = 10  # times the median interval between points
_ESTIMATE_NOTE = "Recent lives of training's real episodes that cleared the stage."
_TRAINING_NOTE = "Training episodes, not a fair evaluation."
_CURRICULUM_NOTE = "Short curriculum episodes, from starts all over each stage."
# A name that ends in / or _ stands for all that start with it.
_CHARTS = (
    ("Success by stage: policy", "student/success_", _ESTIMATE_NOTE),
    ("Success by stage: teacher", "teacher/success_", f"{_ESTIMATE_NOTE} The teacher plays from game state."),
    ("Stages cleared an episode", "episode/stages_cleared", _TRAINING_NOTE),
    ("Stages cleared by the search", "search/stages_cleared", "A route, not a policy."),
    ("Distinct rooms an episode", "episode/rooms", _TRAINING_NOTE),
    ("Return", "episode/return", _TRAINING_NOTE),
    ("Reward by component", "rewards/", "An episode's total."),
    ("End reasons", "reasons/", "Share of training episodes."),
    ("Episode length", "episode/length", "Steps."),
    ("Curriculum: distinct rooms an episode", "curriculum/episode/rooms", _CURRICULUM_NOTE),
    ("Curriculum: reward by component", "curriculum/rewards/", _CURRICULUM_NOTE),
    ("Curriculum: end reasons", "curriculum/reasons/", _CURRICULUM_NOTE),
    ("Entropy", "losses/entropy", "Nats."),
    ("Explained variance", "losses/explained_variance", "1 is a perfect critic, and 0 a useless one."),
    ("Value loss", "losses/value_loss", ""),
    ("Policy loss", "losses/policy_loss", ""),
    ("Approximate KL", "losses/approx_kl", "How far an update moves the policy."),
    ("Distillation loss", "losses/distillation", "KL divergence between teacher and policy."),
    ("Teacher's error", "teacher/td_error", "Mean absolute difference between returns and values."),
    ("Teacher's value", "teacher/value", "Discounted progress, less damage and failures."),
    ("LSTM state", "charts/hidden_norm", "Its mean norm."),
    ("Steps a second", "charts/steps_per_second", ""),
)
_SHADES = [to_hex(colour) for colour in matplotlib.color_sequences["tab20"]]
_COLOURS = _SHADES[::2] + _SHADES[1::2]


class Chart(NamedTuple):
    title: str
    note: str
    svg: bytes
    legend: dict[str, str]  # label -> colour


def build_charts(run_list: Sequence[RunData]) -> list[Chart]:
    """Runs share the chart of a single metric. A group of metrics gets a chart for each run."""
    runs = {str(run_data.path): build_lines(run_data) for run_data in run_list}
    plotter = _Plotter(max((line[0].max() for run in runs.values() for line in run.values()), default=0))
    charts = []
    for title, name, note in _CHARTS:
        if not name.endswith(("/", "_")):
            lines = {label: run.get(name) for label, run in runs.items()}
            if any(line is not None for line in lines.values()):
                svg, legend = plotter.plot(lines, share=False)
                charts.append(Chart(title, note, svg, legend if len(runs) > 1 else {}))
            continue
        for label, run in runs.items():
            is_per_stage = name.endswith("_")
            keys = sorted((key for key in run if key.startswith(name)), key=_get_natural_sort_key)
            group = {"stage " * is_per_stage + key.removeprefix(name): run[key] for key in keys}
            zero = [key for key, line in group.items() if not is_per_stage and not line[1].any()]
            if group:
                shown = {key: None if key in zero else line for key, line in group.items()}
                charts.append(
                    Chart(
                        f"{title}, {label}" if len(runs) > 1 else title,
                        f"{note} Always 0: {', '.join(zero)}." if zero else note,
                        *plotter.plot(shown, share=not name.endswith("rewards/")),
                    )
                )
    return charts


def build_lines(run_data: RunData) -> dict[str, Line]:
    """Return each metric over time, averaged down to MAX_POINTS.

    Metrics of curriculum episodes are under "curriculum/".
    """
    points: dict[str, list[float]] = defaultdict(list)
    for row in run_data.rows:
        seconds, is_curriculum = row["seconds"], is_curriculum_row(row)
        for name, value in row.items():
            if type(value) is float or type(value) is int:
                is_separate = is_curriculum and name.startswith(EPISODE_METRIC_PREFIXES)
                points["curriculum/" * is_separate + name] += seconds, value
    lines = {}
    for name, flat in points.items():
        pairs = np.array(flat, np.float64).reshape(-1, 2)
        if len(pairs := pairs[np.isfinite(pairs).all(axis=1)]):
            boundaries = np.linspace(0, len(pairs), min(MAX_POINTS, len(pairs)) + 1).astype(int)
            lines[name] = np.add.reduceat(pairs, boundaries[:-1]).T / np.diff(boundaries)
    return lines


def _insert_gaps(line: Line) -> Line:
    """Insert NaN where another phase ran, so that no unmeasured values are charts."""
    intervals = np.diff(line[0])
    gaps = np.flatnonzero(intervals > _GAP_FACTOR * (np.median(intervals) if len(intervals) else 0)) + 1
    return np.insert(line, gaps, np.nan, axis=1)


def _get_natural_sort_key(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(6), name)


class _Plotter:
    """Making axes costs more than drawing them, so one pair serves every chart."""

    def __init__(self, seconds: float) -> None:
        self._unit, label = (3600, "hours") if seconds > 3 * 3600 else (60, "minutes")
        self._figure = Figure(figsize=(4.4, 2.4))
        self._axes = axes = self._figure.add_axes((0.13, 0.19, 0.84, 0.74))
        axes.set_xlim(0, 1.02 * max(seconds, 1) / self._unit)
        axes.set_xlabel(label, fontsize=9)
        axes.xaxis.set_label_coords(0.5, -0.15)
        axes.locator_params(nbins=4)
        axes.tick_params(labelsize=9, length=0)
        axes.grid(color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)

    def plot(self, lines: Mapping[str, Line | None], *, share: bool) -> tuple[bytes, dict[str, str]]:
        """Return the SVG and its legend. A line that is None keeps its colour from the others."""
        axes, legend = self._axes, {}
        for old in list(axes.lines):
            old.remove()
        for index, (label, line) in enumerate(lines.items()):
            if line is not None:
                legend[label] = colour = _COLOURS[index % len(_COLOURS)]
                marker = "." if line.shape[1] < 20 else ""
                seconds, values = _insert_gaps(line)
                axes.plot(seconds / self._unit, values, color=colour, linewidth=1.3, marker=marker)
        if share:
            axes.set_ylim(-0.03, 1.03)
        else:
            axes.relim()
            axes.autoscale(axis="y")
        file = io.BytesIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            self._figure.savefig(file, format="svg")
        return file.getvalue(), legend
