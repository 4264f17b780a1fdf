"""The start of `train` and `explore`: try the game, reach the workers, and lock the run directory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pyagent.emulator.client import Emulator
from pyagent.emulator.game import Game
from pyagent.envs.config import DEFAULT_FRAMESKIP
from pyagent.policy import PolicyMetadata
from pyagent.system import get_cpu_count
from training.config.settings import ExploreSettings
from training.exploration.explorer import Explorer
from training.exploration.workers import ExplorationWorker, launch_local_workers
from training.run.budget import Deadline
from training.run.context import Run, open_run
from training.sampling.worker_pool import LocalWorkerPool, WorkerPool

_MAX_DEFAULT_LOCAL_WORKERS = 16


@dataclass(frozen=True)
class Launch:
    """A locked run with its game, and factories for workers on this machine or on a cluster."""

    settings: ExploreSettings
    run: Run
    game: Game
    metadata: PolicyMetadata  # for a new policy
    worker_count: int
    create_worker_pool: Callable[[Path | None], WorkerPool]  # takes the run's route
    launch_exploration_workers: Callable[[int], Sequence[ExplorationWorker]]

    def create_explorer(self) -> Explorer:
        return Explorer(
            self.game,
            self.run.directory.path,
            self.settings.search,
            self.settings.seed,
            self.launch_exploration_workers,
            self.worker_count,
            self.run.events.write,
        )


@contextmanager
def launch_run(
    settings: ExploreSettings, deadline: Deadline, check_game: Callable[[Emulator], None] = lambda _: None
) -> Iterator[Launch]:
    """`check_game` gets an emulator at the start of play, before the run directory is touched."""
    setup = settings.setup
    create_worker_pool: Callable[[Path | None], WorkerPool]
    launch_workers: Callable[[int], Sequence[ExplorationWorker]]
    with ExitStack() as stack:
        with Emulator.launch(setup) as emulator:
            emulator.start()
            game, metadata = (
                emulator.game,
                PolicyMetadata.from_emulator(
                    emulator, DEFAULT_FRAMESKIP, emulator.game.actions, emulator.game.observation_version
                ),
            )
            check_game(emulator)
            if settings.ray is None:
                cpu_count = min(get_cpu_count(), _MAX_DEFAULT_LOCAL_WORKERS)
                create_worker_pool, launch_workers = (
                    lambda _: LocalWorkerPool(),
                    partial(launch_local_workers, setup),
                )
            else:
                from training.cluster.cluster import open_cluster  # Ray is optional

                cluster = stack.enter_context(open_cluster(settings.ray, setup, emulator))
                cpu_count, create_worker_pool, launch_workers = (
                    cluster.cpu_count,
                    cluster.create_worker_pool,
                    cluster.create_exploration_workers,
                )
        name = setup.rom.stem if setup.rom and game.name == "generic" else game.name
        run = stack.enter_context(open_run(settings.run, name, metadata, deadline))
        yield Launch(
            settings, run, game, metadata, settings.workers or cpu_count, create_worker_pool, launch_workers
        )
