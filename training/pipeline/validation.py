"""Replaces policy.onnx only with a policy that is at least as good in real episodes."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from enum import Enum, auto
from pathlib import Path
from statistics import fmean, variance

from pyagent.errors import EmulatorLost
from pyagent.evaluation.runner import Evaluation
from pyagent.evaluation.statistics import EpisodeResult
from pyagent.files import write_atomically
from pyagent.policy import Policy
from training.config.schedule import ValidationConfig
from training.run.events import EventCode, LogEvent

type Results = Sequence[EpisodeResult]
_SEED_OFFSET = 2**32  # keeps the closing evaluation's episodes apart from those that chose the policy


class Comparison(Enum):
    """Of a candidate policy with the current one."""

    AT_LEAST_AS_GOOD = auto()
    SLIGHTLY_WORSE = auto()  # within the tolerance, so more episodes may reverse it
    WORSE = auto()
    UNDECIDED = auto()  # episodes that matter are unfinished


def compare_results(candidate: Results, current: Results, tolerance: float) -> Comparison:
    """Compares the stages cleared, and then the return. `tolerance` is in standard errors."""
    if not all(episode.finished for episode in current):
        return Comparison.UNDECIDED
    is_finished = all(episode.finished for episode in candidate)
    # An unfinished episode gives a lower bound of the stages cleared, and no bound of the return.
    gain, error = _compute_gain(candidate, current, lambda episode: episode.stages_cleared)
    if gain > 0:
        return Comparison.AT_LEAST_AS_GOOD
    clears_stages = any(episode.stages_cleared for episode in current)
    if not is_finished:
        return Comparison.AT_LEAST_AS_GOOD if clears_stages and not gain else Comparison.UNDECIDED
    if not gain:
        gain, error = _compute_gain(candidate, current, lambda episode: episode.reward)
        if gain >= (-tolerance * error if clears_stages else 0):
            return Comparison.AT_LEAST_AS_GOOD
    return Comparison.SLIGHTLY_WORSE if gain > -tolerance * error else Comparison.WORSE


def _compute_gain(
    candidate: Results, current: Results, get_value: Callable[[EpisodeResult], float]
) -> tuple[float, float]:
    """Returns the difference of the means, and its standard error."""
    samples = [[get_value(episode) for episode in results] for results in (candidate, current)]
    return fmean(samples[0]) - fmean(samples[1]), math.sqrt(
        sum(variance(each) / len(each) for each in samples)
    )


class PolicySelector:
    def __init__(
        self,
        path: Path,
        config: ValidationConfig,
        seed: int,
        start_stages: Sequence[int | None],
        open_evaluation: Callable[[Policy, int | None], Evaluation],
        should_stop: Callable[[], bool],
        log_event: LogEvent,
    ) -> None:
        """A candidate has to match the policy at `path` from each of `start_stages`; None is power-on."""
        self.path = path
        self._config, self._seed, self._start_stages = config, seed + _SEED_OFFSET, start_stages
        self._open_evaluation, self._should_stop, self._log_event = open_evaluation, should_stop, log_event
        self._current_rounds: dict[int | None, list[Results]] = {}  # of the policy at `path`, by start stage
        self._step_count = 0  # of the episodes of the latest validation

    @property
    def interval_steps(self) -> float:
        """Training steps after which the next validation is due."""
        return max(self._config.min_interval_steps, self._step_count / self._config.max_overhead)

    def submit_policy(self, model: bytes) -> bool:
        """Returns whether `model` has replaced the policy."""
        candidate_rounds: dict[int | None, list[Results]] = {}
        if self.path.exists():
            if self._should_stop():
                return False
            self._log_event(
                EventCode.PHASE_VALIDATE, f"validating the newest policy against {self.path.name}"
            )
            self._step_count = 0
            for stage in self._start_stages:
                if not self._validate_from_stage(
                    Policy(model), stage, candidate_rounds.setdefault(stage, [])
                ):
                    return False
        write_atomically(self.path, model)
        self._current_rounds = {
            stage: [results for results in rounds if self._is_complete(results)][:1]
            for stage, rounds in candidate_rounds.items()
        }
        return True

    def _validate_from_stage(self, candidate: Policy, stage: int | None, rounds: list[Results]) -> bool:
        """Appends the episodes of `candidate` to `rounds`."""
        current, current_rounds = Policy.load(self.path), self._current_rounds.setdefault(stage, [])
        comparison, summary = Comparison.UNDECIDED, "its episodes did not finish"
        try:
            for index in range(self._config.max_rounds):
                if index == len(current_rounds):
                    results = self._play_round(current, stage, index)
                    if not self._is_complete(results):
                        break
                    current_rounds.append(results)
                if len(results := self._play_round(candidate, stage, index)) < self._config.episode_count:
                    break
                rounds.append(results)
                new, old = (
                    [e for results in each for e in results] for each in (rounds, current_rounds[: index + 1])
                )
                comparison = compare_results(new, old, self._config.tolerance)
                summary = f"it has {_format_results(old)}, and the newest {_format_results(new)}"
                if comparison is not Comparison.SLIGHTLY_WORSE:
                    break
        except EmulatorLost as error:
            summary = f"its validation would not start: {error}"
        is_accepted = comparison is Comparison.AT_LEAST_AS_GOOD
        start = "power-on" if stage is None else f"stage {stage}"
        outcome = "is matched" if is_accepted else "stays"
        self._log_event(EventCode.POLICY_COMPARED, f"{self.path.name} {outcome} from {start}: {summary}")
        return is_accepted

    def _play_round(self, policy: Policy, stage: int | None, index: int) -> Results:
        with closing(self._open_evaluation(policy, stage)) as evaluation:
            episodes = evaluation.play(self._config.episode_count, self._seed + index, self._should_stop)
            results = [result for result, _ in episodes]
        self._step_count += sum(result.steps for result in results)
        return results

    def _is_complete(self, results: Results) -> bool:
        return sum(episode.finished for episode in results) == self._config.episode_count


def _format_results(results: Results) -> str:
    unfinished_count = sum(not episode.finished for episode in results)
    return (
        f"{fmean(episode.stages_cleared for episode in results):.2f} stages and a return of "
        f"{fmean(episode.reward for episode in results):.1f} in {len(results)} episodes"
        + (f" ({unfinished_count} unfinished)" if unfinished_count else "")
    )
