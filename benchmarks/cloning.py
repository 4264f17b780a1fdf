"""The measurements of docs/demonstrations.md.

python -m benchmarks.cloning skill DIRECTORY    clones a stage, then runs PPO from the clone and from scratch
python -m benchmarks.cloning memory DIRECTORY   peak memory of cloning one hour of recordings, and ten

Movies and policies that DIRECTORY already holds are reused, and its runs are resumed.
"""

import json
import math
import subprocess
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pyagent.bundled import get_model_path
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import pack_input
from pyagent.evaluation.runner import Evaluation
from pyagent.evaluation.statistics import compute_scores
from pyagent.movie import CHUNK_STEPS, FRAME_SHAPE, Chunk, Header, Movie
from pyagent.policy import Floats, Observations, Policy, PolicyOutput
from training.run.directory import LATEST_POLICY_FILE

from .commands import MSXRL

STAGE = 1
DEMONSTRATION_COUNT = 20
DEMONSTRATION_SEED = 1000  # differs from the evaluation's
EPSILON = 0.1
CLONE_EVALUATION_EPISODES = 100
PPO_EPISODE_WINDOW = 50  # of the training success rate, and of each evaluation
TARGET_SUCCESS_RATE = 0.8
EVALUATION_THRESHOLD = 0.7  # the training success rate from which a policy is evaluated
MIN_EVALUATION_INTERVAL = 50_000  # steps
SCRATCH_BUDGET_FACTOR = 3  # PPO from scratch gets this multiple of the steps that the clone needed
STEPS_PER_HOUR = 54_000


class EpsilonPolicy(Policy):
    """Takes a uniformly random action with probability EPSILON."""

    def run(
        self, observations: Observations, previous_action: NDArray[np.int64], state: Floats
    ) -> PolicyOutput:
        output = super().run(observations, previous_action, state)
        weights = np.exp(output.logits - output.logits.max(1, keepdims=True))
        probs = (1 - EPSILON) * weights / weights.sum(1, keepdims=True) + EPSILON / weights.shape[1]
        return output._replace(logits=np.log(probs))


def measure_skill(directory: Path) -> dict[str, Any]:
    movie_directory, clone_path = directory / "demonstrations", directory / "clone.onnx"
    if not movie_directory.exists():
        demonstrator = EpsilonPolicy.load(get_model_path("keep.onnx"))
        evaluate_policy(demonstrator, DEMONSTRATION_COUNT, DEMONSTRATION_SEED, movie_directory)
    if not clone_path.exists():
        subprocess.run([*MSXRL, "clone", movie_directory, "--out", clone_path], stdout=sys.stderr, check=True)
    from_clone = train_to_target(directory / "from-clone", math.inf, "--init", str(clone_path))
    scratch_budget = SCRATCH_BUDGET_FACTOR * (from_clone["steps_to_80"] or math.inf)
    return {
        "clone": evaluate_policy(
            Policy.load(clone_path), CLONE_EVALUATION_EPISODES, 0, directory / "evaluation"
        ),
        "PPO from the clone": from_clone,
        "PPO from scratch": train_to_target(directory / "from-scratch", scratch_budget),
    }


def evaluate_policy(policy: Policy, episode_count: int, seed: int, movie_directory: Path) -> dict[str, Any]:
    """Evaluate as `msxrl eval` does, so that the movies name a policy as their player."""
    results = []
    with closing(Evaluation(policy, Setup(), episode_count, STAGE)) as evaluation:
        for result, movie in evaluation.play(episode_count, seed):
            movie.save(movie_directory / result.movie_name)
            results.append(result)
    return compute_scores(results).model_dump(include={"episodes", "success_rate", "interval", "reasons"})


def train_to_target(run_directory: Path, max_steps: float, *options: str) -> dict[str, Any]:
    """Run PPO until TARGET_SUCCESS_RATE, `max_steps`, or the default time limit.

    Stuck episodes end late, which biases the training success rate upwards. It only triggers evaluations.
    """
    success_rates: dict[int, float] = {}  # by training steps
    policy_path = run_directory / LATEST_POLICY_FILE

    def should_stop(_pid: int) -> bool:
        steps, successes = read_progress(run_directory)
        is_promising = sum(successes[-PPO_EPISODE_WINDOW:]) >= EVALUATION_THRESHOLD * PPO_EPISODE_WINDOW
        if is_promising and policy_path.exists():
            policy = Policy.load(policy_path)
            if policy.metadata.steps >= max(success_rates, default=0) + MIN_EVALUATION_INTERVAL:
                scores = evaluate_policy(policy, PPO_EPISODE_WINDOW, 0, run_directory / "evaluation")
                if scores["success_rate"] is not None:
                    success_rates[policy.metadata.steps] = scores["success_rate"]
        return max(success_rates.values(), default=0) >= TARGET_SUCCESS_RATE or steps >= max_steps

    if not should_stop(0):
        arguments = ["train", "--run", str(run_directory), "--method", "ppo", "--stage", str(STAGE), *options]
        run_until(arguments, should_stop, 5)
    steps, successes = read_progress(run_directory)
    steps_at_target = (step for step, rate in success_rates.items() if rate >= TARGET_SUCCESS_RATE)
    return {
        "steps_to_80": next(steps_at_target, None),
        "evaluations": success_rates,
        "steps": steps,
        "episodes": len(successes),
        "cleared": int(sum(successes)),
    }


def read_progress(run_directory: Path) -> tuple[int, list[float]]:
    """Return the step count and the stages cleared in each training episode, from TensorBoard's log."""
    episodes = []
    if (log_directory := run_directory / "tensorboard").exists():
        with suppress(KeyError):  # until an episode has ended
            accumulator = EventAccumulator(str(log_directory), {"scalars": 0})
            episodes = accumulator.Reload().Scalars("episode/stages_cleared")
    return episodes[-1].step if episodes else 0, [episode.value for episode in episodes]


def measure_memory(directory: Path) -> dict[str, Any]:
    paths = [directory / f"hour-{number}.movie" for number in range(10)]
    with Emulator.launch(Setup()) as emulator:
        for seed, path in enumerate(paths):
            create_synthetic_movie(emulator, np.random.default_rng(seed)).save(path)
    output_path = directory / "hours.onnx"
    return {f"MiB for {hours} h": measure_peak_rss(paths[:hours], output_path) >> 20 for hours in (1, 10)}


def create_synthetic_movie(emulator: Emulator, generator: np.random.Generator) -> Movie:
    """Return an hour of random actions with stored frames. Its checksums are wrong, so it does not replay."""
    inputs = [pack_input(bytes.fromhex(action.keys), 4, 0) for action in emulator.game.actions]
    frames = zlib.compress(np.arange(CHUNK_STEPS, dtype=np.uint8).repeat(math.prod(FRAME_SHAPE)).data)
    chunk_count = math.ceil(STEPS_PER_HOUR / CHUNK_STEPS)
    chunks = [
        Chunk(player="policy", inputs=b"".join(inputs[each] for each in actions), checksum=0, pictures=frames)
        for actions in generator.integers(len(inputs), size=(chunk_count, CHUNK_STEPS))
    ]
    return Movie(Header.from_emulator(emulator), chunks)


def measure_peak_rss(movie_paths: list[Path], output_path: Path) -> int:
    """Return the peak resident bytes of reading the movies, training for 30 seconds and validating."""
    sizes = []

    def sample_rss(pid: int) -> bool:
        with suppress(psutil.NoSuchProcess):
            sizes.append(psutil.Process(pid).memory_info().rss)
        return False

    options = ["--out", str(output_path), "--overwrite", "--minutes", "0.5"]
    run_until(["clone", *map(str, movie_paths), *options], sample_rss, 0.05)
    return int(max(sizes))


def run_until(arguments: list[str], should_stop: Callable[[int], bool], poll_seconds: float) -> None:
    """Run msxrl until it exits or `should_stop`, which is polled with its process id, returns True."""
    with subprocess.Popen([*MSXRL, *arguments], stdout=sys.stderr) as process:
        while process.poll() is None:
            if should_stop(process.pid):
                process.terminate()
                return
            time.sleep(poll_seconds)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)


if __name__ == "__main__":
    measure = {"skill": measure_skill, "memory": measure_memory}[sys.argv[1]]
    print(json.dumps(measure(Path(sys.argv[2])), indent=1))
