"""Aggregates episode results into scores. docs/fair-play.md defines each field."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Self

from pydantic import BaseModel, NonNegativeInt, model_validator

OUT_OF_TIME = "out_of_time"  # the evaluation was stopped while the episode was running
EMULATOR_LOST = "emulator_lost"
UNFINISHED_REASONS = (OUT_OF_TIME, EMULATOR_LOST)
SUCCESS_REASONS = ("goal", "stage_cleared")
_Z_95 = 1.959964

type Interval = tuple[float, float]


@dataclass
class EpisodeResult:
    """One episode. `stage`, `room`, `x` and `y` are those of its last step."""

    number: int
    first_stage: int
    stage: int
    reason: str
    room: int = 0
    x: int = 0
    y: int = 0
    steps: int = 0
    reward: float = 0.0
    rooms: int = 0
    keys_taken: list[int] = field(default_factory=list)  # the stages in which it picked up a key
    score: int | None = None  # the game's own points gained, or None if it has no score

    @property
    def movie_name(self) -> str:
        return f"episode-{self.number:04}.movie"

    @property
    def finished(self) -> bool:
        """Whether the episode's own rules ended it. If not, it is neither a success nor a failure."""
        return self.reason not in UNFINISHED_REASONS

    @property
    def succeeded(self) -> bool:
        return self.reason in SUCCESS_REASONS

    @property
    def failed(self) -> bool:
        return self.finished and not self.succeeded

    @property
    def stages_cleared(self) -> int:
        return max(0, self.stage - self.first_stage) + (self.reason == "goal")

    @property
    def decided_stages(self) -> range:
        """The stages that it cleared, and the one in which it failed."""
        return range(self.first_stage, self.first_stage + self.stages_cleared + self.failed)


class Ending(BaseModel):
    stage: int
    room: int
    reason: str
    episodes: NonNegativeInt


class StageScore(BaseModel):
    stage: int
    reached: NonNegativeInt  # episodes that cleared the stage or failed in it
    cleared: NonNegativeInt
    unfinished: NonNegativeInt = 0  # episodes stopped in the stage, which `reached` excludes
    success_rate: float  # cleared / reached
    interval: Interval
    in_a_row_rate: float  # cleared / all episodes, except those unfinished in this stage or an earlier one
    key_rate: float  # among `reached`

    @classmethod
    def from_counts(
        cls, stage: int, reached: int, cleared: int, key_rate: float, total: int, unfinished: Counter[int]
    ) -> Self:
        """`total` counts all episodes, and `unfinished` those stopped in each stage."""
        undecided = sum(count for index, count in unfinished.items() if index <= stage)
        return cls(
            stage=stage,
            reached=reached,
            cleared=cleared,
            unfinished=unfinished[stage],
            success_rate=cleared / reached,
            interval=compute_success_interval(cleared, reached, unfinished[stage]),
            in_a_row_rate=cleared / max(reached, total - undecided),
            key_rate=key_rate,
        )


class Scores(BaseModel):
    """`success_rate` and the means cover finished episodes, and are None if there is none."""

    episodes: NonNegativeInt
    unfinished: NonNegativeInt = 0
    success_rate: float | None  # success is the ending from power-on, or the exit of a single stage
    interval: Interval
    mean_stages_cleared: float | None
    stages_cleared_lower_bound: float = 0.0  # the mean over all episodes, each as far as it was played
    mean_return: float | None
    mean_rooms: float | None
    mean_steps: float | None
    # The game's own score, and its sample standard deviation. None if the game has no score.
    mean_score: float | None = None
    score_std: float | None = None
    # The same for uniformly random actions. None unless all of those episodes finished.
    random_episodes: NonNegativeInt = 0
    random_mean_score: float | None = None
    random_score_std: float | None = None
    reasons: dict[str, NonNegativeInt]
    stages: list[StageScore]
    endings: list[Ending]  # of the failures, most frequent first

    @property
    def finished_count(self) -> int:
        return self.episodes - self.unfinished

    @property
    def success_count(self) -> int:
        return sum(self.reasons.get(reason, 0) for reason in SUCCESS_REASONS)

    @model_validator(mode="after")
    def _migrate_legacy_scores(self) -> Self:
        """Recompute a scores.json without `unfinished`, which counts unfinished episodes as failures."""
        if "unfinished" in self.model_fields_set:
            return self
        self.unfinished = sum(self.reasons.get(reason, 0) for reason in UNFINISHED_REASONS)
        self.stages_cleared_lower_bound = self.mean_stages_cleared or 0.0
        if not self.unfinished:
            return self
        successes, finished = self.success_count, self.finished_count
        self.success_rate = successes / finished if finished > 0 else None
        self.interval = compute_success_interval(successes, finished, self.unfinished)
        # The stored means include partial episodes, which cannot be subtracted.
        self.mean_stages_cleared = self.mean_return = self.mean_rooms = self.mean_steps = None
        unfinished, lost = Counter[int](), Counter[int]()
        for ending in self.endings:
            unfinished[ending.stage] += ending.episodes * (ending.reason in UNFINISHED_REASONS)
            lost[ending.stage] += ending.episodes * (ending.reason == EMULATOR_LOST)
        self.stages = [
            StageScore.from_counts(old.stage, reached, old.cleared, old.key_rate, self.episodes, unfinished)
            for old in self.stages
            if (reached := old.reached - lost[old.stage]) > 0
        ]
        self.endings = [ending for ending in self.endings if ending.reason not in UNFINISHED_REASONS]
        return self


def compute_wilson_interval(successes: int, trials: int) -> Interval:
    """Return the 95% Wilson score interval."""
    if not trials:
        return 0.0, 1.0
    centre = successes + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(successes * (trials - successes) / trials + _Z_95**2 / 4)
    scale = trials + _Z_95**2
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def compute_success_interval(successes: int, finished: int, unfinished: int) -> Interval:
    """Return a 95% interval that covers every outcome of the unfinished episodes.

    Failures tend to end sooner than successes, so the finished episodes alone are a biased sample.
    """
    total = finished + unfinished
    lower, _ = compute_wilson_interval(successes, total)
    _, upper = compute_wilson_interval(successes + unfinished, total)
    return lower, upper


def compute_scores(
    episodes: Sequence[EpisodeResult], random_episodes: Sequence[EpisodeResult] = ()
) -> Scores:
    if not all(episode.finished for episode in random_episodes):
        random_episodes = ()
    finished = [episode for episode in episodes if episode.finished]
    successes = sum(episode.succeeded for episode in finished)
    unfinished_count = len(episodes) - len(finished)
    stages = {stage for episode in episodes for stage in episode.decided_stages}
    endings = Counter((episode.stage, episode.room, episode.reason) for episode in episodes if episode.failed)
    mean_score, score_std = _summarize_game_scores(finished)
    random_mean_score, random_score_std = _summarize_game_scores(random_episodes)
    return Scores(
        episodes=len(episodes),
        unfinished=unfinished_count,
        success_rate=_compute_mean(episode.succeeded for episode in finished),
        interval=compute_success_interval(successes, len(finished), unfinished_count),
        mean_stages_cleared=_compute_mean(episode.stages_cleared for episode in finished),
        stages_cleared_lower_bound=_compute_mean(episode.stages_cleared for episode in episodes) or 0.0,
        mean_return=_compute_mean(episode.reward for episode in finished),
        mean_rooms=_compute_mean(episode.rooms for episode in finished),
        mean_steps=_compute_mean(episode.steps for episode in finished),
        mean_score=mean_score,
        score_std=score_std,
        random_episodes=len(random_episodes),
        random_mean_score=random_mean_score,
        random_score_std=random_score_std,
        reasons=dict(Counter(episode.reason for episode in episodes).most_common()),
        stages=[_compute_stage_score(stage, episodes) for stage in sorted(stages)],
        endings=[
            Ending(stage=stage, room=room, reason=reason, episodes=count)
            for (stage, room, reason), count in endings.most_common()
        ],
    )


def format_interval(interval: Interval) -> str:
    return f"95% interval {interval[0]:.0%} to {interval[1]:.0%}"


def format_game_score(scores: Scores) -> str | None:
    """Return a phrase such as "score 310 +/- 42; random play 12 +/- 9 (mean +/- standard deviation)"."""
    if scores.mean_score is None:
        return None
    parts = [
        f"{label} {mean:,.1f}" + ("" if deviation is None else f" +/- {deviation:,.1f}")
        for label, mean, deviation in (
            ("score", scores.mean_score, scores.score_std),
            ("random play", scores.random_mean_score, scores.random_score_std),
        )
        if mean is not None
    ]
    return "; ".join(parts) + ("" if scores.score_std is None else " (mean +/- standard deviation)")


def _summarize_game_scores(episodes: Sequence[EpisodeResult]) -> tuple[float | None, float | None]:
    """Return the mean, which needs one score, and the sample standard deviation, which needs two."""
    values = [episode.score for episode in episodes if episode.score is not None]
    return _compute_mean(values), stdev(values) if len(values) > 1 else None


def _compute_mean(values: Iterable[float]) -> float | None:
    return fmean(items) if (items := list(values)) else None


def _compute_stage_score(stage: int, episodes: Sequence[EpisodeResult]) -> StageScore:
    reached = [episode for episode in episodes if stage in episode.decided_stages]
    cleared = sum(episode.first_stage + episode.stages_cleared > stage for episode in reached)
    key_rate = fmean(stage in episode.keys_taken for episode in reached)
    unfinished = Counter(episode.stage for episode in episodes if not episode.finished)
    return StageScore.from_counts(stage, len(reached), cleared, key_rate, len(episodes), unfinished)
