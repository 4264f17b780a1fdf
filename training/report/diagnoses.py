"""Detects training problems from rows of metrics.jsonl. docs/report.md gives the rules."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, median, pstdev
from typing import Any

from training.run.rows import is_curriculum_row

type Rows = Sequence[Mapping[str, Any]]

_RECENT_ROWS = 200  # about ten minutes; older problems are not reported
_WINDOW_ROWS = 10
# More than a critic needs to catch up with a policy that came from elsewhere.
_CRITIC_ROWS = 30
_EPISODE_ROWS = 30
_MIN_ENTROPY = 0.1  # nats
_MIN_EXPLAINED_VARIANCE = 0.05
_MIN_VALUE_LOSS = 1e-4  # below it, returns hardly vary and there is nothing to explain
_MIN_STATE_NORM = 0.05
_MIN_EPISODE_STEPS = 10
_HIGH_SUCCESS_RATE = 0.8  # share of episodes won
_MIN_RETURN_GAIN = 0.5  # of all that was earned at first
_PROGRESS_REWARDS = ("new_room", "key", "door", "boss_damage", "stage")
# A reward, a metric that shows that its event happens, and that metric's value when it does not.
_REWARD_EVIDENCE = (
    ("new_room", "episode/rooms", 1, "enter new rooms"),
    ("stage", "episode/stages_cleared", 0, "clear stages"),
    ("death", "reasons/death", 0, "end in death"),
)


def diagnose(rows: Rows, weights: Mapping[str, float] | None = None) -> list[str]:
    """A sentence or two for each problem. `weights` are the rewards that the user has set.

    Teaching and distilling have neither whole episodes nor PPO's losses, so only their LSTM is checked.
    """
    recent = rows[-_RECENT_ROWS:]
    episodes = [row for row in rows if "episode/return" in row and not is_curriculum_row(row)]
    complete = [row for row in recent if not is_curriculum_row(row)]
    found = [
        _detect_entropy_collapse(complete),
        _detect_useless_critic(recent),
        _detect_dead_lstm(recent),
        _detect_short_episodes(complete),
        _detect_reward_farming(episodes),
        *_detect_inactive_rewards(episodes, weights or {}),
    ]
    return [text for text in found if text]


def get_values(rows: Rows, name: str) -> list[float]:
    """The metric's finite values, from the rows that have it."""
    return [v for row in rows if isinstance(v := row.get(name), int | float) and math.isfinite(v)]


def _get_last_values(rows: Rows, name: str, count: int) -> list[float]:
    """Return the last `count` values, or none if there are fewer."""
    found = get_values(rows, name)
    return found[-count:] if len(found) >= count else []


def _compute_mean(rows: Rows, name: str) -> float:
    return fmean(get_values(rows, name) or [0])


def _list_reward_names(episodes: Rows) -> list[str]:
    return [name.removeprefix("rewards/") for name in episodes[-1] if name.startswith("rewards/")]


def _detect_entropy_collapse(rows: Rows) -> str | None:
    # Fine-tuning starts from a student, which was distilled to a low entropy.
    rows = [row for row in rows if row.get("phase") != "polish"]
    entropy = _get_last_values(rows, "losses/entropy", _WINDOW_ROWS)
    success_rate = sum(
        fmean(get_values(rows, f"reasons/{reason}")[-_WINDOW_ROWS:] or [0])
        for reason in ("goal", "stage_cleared")
    )
    if not entropy or median(entropy) >= _MIN_ENTROPY or success_rate >= _HIGH_SUCCESS_RATE:
        return None
    return (
        f"Entropy collapse: at {median(entropy):.2f} nats the policy has stopped trying other actions, and "
        "it does not win. Raise ppo.entropy_weight or lower ppo.learning_rate."
    )


def _detect_useless_critic(rows: Rows) -> str | None:
    explained = _get_last_values(rows, "losses/explained_variance", _CRITIC_ROWS)
    if not explained or max(median(explained), median(explained[-_WINDOW_ROWS:])) >= _MIN_EXPLAINED_VARIANCE:
        return None
    if (losses := _get_last_values(rows, "losses/value_loss", _WINDOW_ROWS)) and median(
        losses
    ) < _MIN_VALUE_LOSS:
        return None
    return (
        f"The critic explains nothing: its explained variance is {median(explained):.2f}, so advantages are "
        "noise. Check that rewards follow from what is on screen, and their scale."
    )


def _detect_dead_lstm(rows: Rows) -> str | None:
    norms = _get_last_values(rows, "charts/hidden_norm", _WINDOW_ROWS)
    if not norms or (max(norms) >= _MIN_STATE_NORM and max(norms) - min(norms) > 1e-4 * max(norms)):
        return None
    return (
        f"Dead LSTM: the norm of its state stays at {median(norms):.2f}, whatever the policy sees. "
        "Start again with a lower learning rate."
    )


def _detect_short_episodes(rows: Rows) -> str | None:
    lengths = _get_last_values(rows, "episode/length", _WINDOW_ROWS // 2)
    if not lengths or median(lengths) >= _MIN_EPISODE_STEPS:
        return None
    return (
        f"Episodes end at once: they last {median(lengths):.0f} steps. "
        "Check the game file's start and end conditions with `msxrl doctor`."
    )


def _detect_reward_farming(episodes: Rows) -> str | None:
    """Compare the last third with the first, and with the first rows in case farming starts at once."""
    # In a game of one room, such as an arcade game, there is no progress but the score.
    if len(episodes) < _EPISODE_ROWS or _compute_mean(episodes, "episode/rooms") <= 1:
        return None
    third = len(episodes) // 3
    late = episodes[-third:]
    return _compare_rewards(episodes[:third], late) or _compare_rewards(episodes[: _WINDOW_ROWS // 2], late)


def _compare_rewards(early: Rows, late: Rows) -> str | None:
    """Shrinking penalties are not farming, so only positive rewards count."""

    def compute_gain(name: str) -> float:
        return _compute_mean(late, name) - _compute_mean(early, name)

    initial_rewards = {
        name: max(0, _compute_mean(early, f"rewards/{name}")) for name in _list_reward_names(late)
    }
    gains = {
        name: max(0, _compute_mean(late, f"rewards/{name}")) - before
        for name, before in initial_rewards.items()
    }
    progressed = (
        compute_gain("episode/stages_cleared") > 0.05
        or compute_gain("episode/rooms") > 0.05 * _compute_mean(early, "episode/rooms")
        or any(gains.get(name, 0) > 0.1 * initial_rewards.get(name, 0) for name in _PROGRESS_REWARDS)
    )
    if (
        progressed
        or not gains
        or compute_gain("episode/return") <= _MIN_RETURN_GAIN * max(1, sum(initial_rewards.values()))
    ):
        return None
    if compute_gain("episode/return") < 2 * pstdev(
        get_values(late, "episode/return") or [0]
    ):  # it may be luck
        return None
    if gains[top_reward := max(gains, key=gains.__getitem__)] < compute_gain("episode/return") / 2:
        return None
    return (
        f"Farming: the return rose from {_compute_mean(early, 'episode/return'):.1f} to "
        f"{_compute_mean(late, 'episode/return'):.1f} with no more rooms or stages, mostly from the reward "
        f"{top_reward}. Lower its weight, unless it is the aim."
    )


def _detect_inactive_rewards(episodes: Rows, weights: Mapping[str, float]) -> list[str]:
    """A reward of 0 is not a problem in itself: the policy may not have met a boss yet."""
    if len(episodes) < _EPISODE_ROWS or not (names := _list_reward_names(episodes)):
        return []
    earned = {name: get_values(episodes, f"rewards/{name}") for name in names}
    if not any(amount > 0 for amounts in earned.values() for amount in amounts):
        return ["A reward never fires: no episode has earned anything, so there is nothing to learn from."]
    inactive = {name for name, amounts in earned.items() if not any(amounts)}
    evidence = {name: f"you gave it the weight {weight:g}" for name, weight in weights.items()} | {
        name: f"episodes {event}"
        for name, metric, base, event in _REWARD_EVIDENCE
        if _compute_mean(episodes, metric) > base
    }
    return [
        f"A reward never fires: {name} is always 0, although {cause}. Check its weight and its variables."
        for name, cause in evidence.items()
        if name in inactive and weights.get(name) != 0
    ]
