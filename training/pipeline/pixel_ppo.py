"""Plain PPO from pixels, on the game's own rewards."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean

from training.algorithms.ppo import Ppo, compute_learning_rate
from training.pipeline.context import TrainingContext
from training.pipeline.resume import PPO_PART
from training.run.rows import Phase
from training.sampling.messages import Job
from training.sampling.rollout import EpisodeSummary

_DISPLAYED_EPISODE_COUNT = 50


def train_pixel_ppo(context: TrainingContext) -> None:
    config, trainer = context.settings.ppo, context.trainer
    ppo = Ppo(context.network, config, context.generator)
    trainer.register_part(PPO_PART, ppo.optimizer)
    context.begin()
    trainer.start_phase(Phase.PPO, "PPO from pixels")
    # The warm-up of a pretrained policy counts updates from the run's start, so that a resume continues it.
    previous_updates = trainer.steps // (context.env_count * config.rollout_length)
    critic_updates = config.critic_warmup_updates - previous_updates if context.is_pretrained else 0

    def get_learning_rate(update: int) -> float:
        if update < critic_updates:
            return config.learning_rate
        warmup_update = previous_updates + update if context.is_pretrained else None
        return compute_learning_rate(config, context.budget.run_progress, warmup_update)

    for _ in run_ppo_updates(context, ppo, get_learning_rate, critic_updates):
        context.validate_if_due()
    context.validate_policy()


def run_ppo_updates(
    context: TrainingContext, ppo: Ppo, get_learning_rate: Callable[[int], float], critic_updates: int = 0
) -> Iterator[None]:
    """Yields after each update, within the budget. The first `critic_updates` train only the critic."""
    settings, trainer = context.settings, context.trainer
    env_config = context.build_env_config(stage=settings.stage, route=context.directory.route_path)
    recent_episodes: deque[EpisodeSummary] = deque(maxlen=_DISPLAYED_EPISODE_COUNT)
    batches = trainer.collect_batches(Job(env_config, ppo.config.rollout_length), context.export_policy)
    for update, batch in enumerate(batches):
        ppo.optimizer.set_learning_rate(get_learning_rate(update))
        trainer.learn(partial(ppo.learn, batch.rollout, critic_only=update < critic_updates))
        recent_episodes.extend(batch.rollout.episodes)
        if recent_episodes:
            context.status["episodes"] = _format_episodes(recent_episodes)
        yield


def _format_episodes(episodes: Sequence[EpisodeSummary]) -> str:
    reason_counts = Counter(episode["reason"] for episode in episodes).most_common(3)
    return (
        f"return {fmean(sum(episode['rewards'].values()) for episode in episodes):.1f}, "
        f"{fmean(episode['rooms'] for episode in episodes):.1f} rooms, "
        f"{fmean(episode['stages_cleared'] for episode in episodes):.2f} stages; "
        + ", ".join(f"{reason} {count / len(episodes):.0%}" for reason, count in reason_counts)
    )
