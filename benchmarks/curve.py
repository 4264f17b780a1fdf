"""Success on one stage against wall time, for the plot in docs/results.md.

python -m benchmarks.curve train RUN [options of msxrl train]   copies each policy.onnx that the run writes
python -m benchmarks.curve plot OUT.png RUN...                  evaluates some of them, and draws the plot
"""

import json
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from matplotlib.figure import Figure

from pyagent.emulator.client import Setup
from pyagent.evaluation.runner import Evaluation
from pyagent.evaluation.statistics import compute_scores
from pyagent.policy import Policy
from training.run.directory import POLICY_FILE

from .commands import MSXRL

STAGE = 1
EPISODE_COUNT = 24
MINUTES = (1, 2, 3, 6, 12)


def train_with_snapshots(run_directory: Path, *options: str) -> None:
    start_time, policy_path = time.monotonic(), run_directory / POLICY_FILE
    with subprocess.Popen([*MSXRL, "train", "--run", run_directory, *options]) as process:
        modified_time = 0.0
        while process.poll() is None:
            time.sleep(1)
            if policy_path.exists() and modified_time != (modified_time := policy_path.stat().st_mtime):
                policy_path.copy(run_directory / f"policy-{time.monotonic() - start_time:06.0f}.onnx")


def compute_curve(run_directory: Path) -> list[list[float]]:
    """Return [minutes, success rate, low, high] for each of MINUTES by which the run had saved a policy."""
    cache_path = run_directory / "curve.json"
    if not cache_path.exists():
        snapshots = {
            int(path.stem.removeprefix("policy-")): path for path in run_directory.glob("policy-*.onnx")
        }
        points = []
        for minutes in MINUTES:
            if not (save_times := [seconds for seconds in snapshots if seconds <= 60 * minutes]):
                continue
            policy = Policy.load(snapshots[max(save_times)])
            with closing(Evaluation(policy, Setup(), EPISODE_COUNT, STAGE)) as evaluation:
                scores = compute_scores([result for result, _ in evaluation.play(EPISODE_COUNT, seed=0)])
            if scores.success_rate is not None:
                points.append([minutes, scores.success_rate, *scores.interval])
        cache_path.write_text(json.dumps(points))
    return list(json.loads(cache_path.read_text()))


def plot_curves(output_path: Path, *run_directories: str) -> None:
    figure = Figure((7, 3.4), layout="constrained")
    axes = figure.subplots()
    for run_directory in map(Path, run_directories):
        minutes, rates, lows, highs = zip(*compute_curve(run_directory), strict=True)
        axes.plot(minutes, rates, marker="o", label=run_directory.name)
        axes.fill_between(minutes, lows, highs, alpha=0.15)
    axes.set(
        xlabel="minutes of wall time",
        ylabel=f"success on stage {STAGE}, one life",
        xlim=(0, MINUTES[-1] + 0.3),
    )
    axes.legend()
    figure.savefig(output_path, dpi=110)


if __name__ == "__main__":
    {"train": train_with_snapshots, "plot": plot_curves}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
