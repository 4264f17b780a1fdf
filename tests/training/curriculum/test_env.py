import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

import openmsx_plugin
from pyagent.bundled import get_model_path
from pyagent.envs.config import EnvConfig
from pyagent.evaluation.statistics import EMULATOR_LOST
from pyagent.goals.goal_map import EXIT
from training.config.curriculum import CurriculumConfig
from training.curriculum.env import create_task_factory
from training.curriculum.sampler import CurriculumSampler
from training.curriculum.statistics import StageStatistics
from training.curriculum.task_builder import build_stage_tasks
from training.curriculum.tasks import AttemptStatistics
from training.sampling.env_pool import EnvPool
from training.sampling.messages import Job, decode_message, encode_message
from training.sampling.sampler import Sampler
from training.sampling.worker_pool import LocalWorkerPool


@pytest.fixture(scope="module")
def stage_tasks(explorer):
    config = CurriculumConfig(starts={"states_per_stage": 12})
    return build_stage_tasks(explorer, 0, {0: EXIT}, np.random.default_rng(0), lambda: False, config)


def create_env(game, stage_tasks, env_count, env_config, config):
    job = CurriculumSampler({0: StageStatistics(stage_tasks)}, config).build_job(
        game, env_config, 1, student=False
    )
    env_pool = EnvPool(job.env_config, env_count, np.random.default_rng(0))
    return env_pool, create_task_factory()(env_pool, job.task_config)


def test_damage_is_a_fraction_of_health_in_a_game_with_no_resources(explorer, stage_tasks, tmp_path):
    lines = (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text().splitlines(keepends=True)
    (game_path := tmp_path / "keep.tcl").write_text(
        "".join(x for x in lines if not x.startswith("resources"))
    )
    env_pool, env = create_env(
        explorer.game, stage_tasks, 1, EnvConfig(game=str(game_path)), CurriculumConfig()
    )
    health_column, generator = env_pool.game.columns.index("health"), np.random.default_rng(0)
    with closing(env_pool):
        assert not env_pool.game.resources
        for _ in range(5000):
            previous_health = env_pool.records["values"][0, health_column]
            outcome = env.step(generator.choice([0, 1, 2], 1))
            if events := decode_message(AttemptStatistics, env.pop_statistics()).damage_events:
                break
            if outcome.terminated[0] or outcome.truncated[0]:
                env.restart_episodes([0])
        lost_health = previous_health - env_pool.records["values"][0, health_column]
    assert [event.health_fraction for event in events] == [lost_health / 32]


def test_an_attempt_whose_emulator_is_lost_is_truncated_and_is_no_failure(explorer, stage_tasks):
    config = CurriculumConfig(attempts={"stall_steps": 1, "episode_stall_steps": 1})
    env_pool, env = create_env(explorer.game, stage_tasks, 1, EnvConfig(), config)
    with closing(env_pool):
        psutil.Process(env_pool.env_cores[0].emulator.process.pid).kill()
        assert [array.tolist() for array in env.step(np.zeros(1, np.int64))] == [[0], [False], [True]]
        assert decode_message(AttemptStatistics, env.pop_statistics()) == AttemptStatistics()
        assert [episode["reason"] for episode in env.restart_episodes([0])] == [EMULATOR_LOST]


def test_a_fraction_of_the_envs_play_real_episodes_from_the_entrance_with_no_noise(explorer, stage_tasks):
    env_pool, env = create_env(explorer.game, stage_tasks, 4, EnvConfig(), CurriculumConfig())
    with closing(env_pool):
        assert (env.observe()["epsilon"] > 0).tolist() == [False, True, True, True]
        lives = []
        for _ in range(600):
            outcome = env.step(np.ones(4, np.int64))  # walking right clears stage 0
            if lives := decode_message(AttemptStatistics, env.pop_statistics()).lives:
                break
            if ended := np.flatnonzero(outcome.terminated | outcome.truncated).tolist():
                env.restart_episodes(ended)
        ((stage, cleared, damage),) = lives
        health = env_pool.records["values"][0, env_pool.game.columns.index("health")]
        assert (stage, cleared, damage, outcome.terminated[0]) == (0, True, 1 - health / 32, True)


class SlowWorkerPool(LocalWorkerPool):
    """Delays messages at random."""

    def receive_message(self, timeout):
        time.sleep(np.random.default_rng().uniform(0, 0.02))
        return super().receive_message(timeout)


def collect_batches(game, stage_tasks, worker_pool, *, connect_first):
    """Switch jobs with requests in flight, the first time before any rollout has arrived."""
    config = CurriculumConfig(snapshots={"max_count": 4}, attempts={"short_steps": 10})
    model, batches, events = get_model_path("keep.onnx").read_bytes(), [], []
    curriculum = CurriculumSampler({0: StageStatistics(stage_tasks)}, config)
    sampler = Sampler(worker_pool, 2, 2, 1, np.random.default_rng(0), lambda *event: events.append(event))
    with closing(sampler):
        if connect_first:
            sampler.gather_batch(lambda: all(worker.is_connected for worker in sampler._workers))
        for uses_curriculum, batch_count in [(True, 0), (True, 3), (False, 1), (True, 3)]:
            sampler.assign_job(
                curriculum.build_job(game, EnvConfig(), 16, student=True)
                if uses_curriculum
                else Job(EnvConfig(), 4)
            )
            sampler.publish_policy(model, curriculum.build_update())
            for _ in range(batch_count):
                batch = sampler.gather_batch(lambda: False)
                curriculum.record_statistics(batch.task_statistics)
                batches.append((encode_message(batch.rollout), batch.task_statistics, batch.lag))
                sampler.publish_policy(None, curriculum.build_update())
    assert not events
    return batches


def test_batches_do_not_depend_on_timing_across_job_switches(explorer, stage_tasks):
    expected = collect_batches(explorer.game, stage_tasks, LocalWorkerPool(), connect_first=True)
    assert len({rollout for rollout, _, _ in expected}) == 7
    assert collect_batches(explorer.game, stage_tasks, SlowWorkerPool(), connect_first=False) == expected


def test_a_worker_imports_no_torch():
    script = "import sys; sys.modules['torch'] = None; import training.worker"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
