from contextlib import closing
from functools import partial

import pytest

from pyagent.emulator.client import Emulator, Setup
from training.config.search import SearchConfig
from training.exploration.explorer import Explorer
from training.exploration.workers import launch_local_workers


@pytest.fixture(scope="package")
def explorer(tmp_path_factory):
    """An explorer that has crossed Keep's stage 0."""
    directory = tmp_path_factory.mktemp("search")
    with Emulator.launch(Setup()) as emulator:
        game = emulator.game
    launch_workers = partial(launch_local_workers, Setup())
    with closing(
        Explorer(game, directory, SearchConfig(), 0, launch_workers, 1, lambda *_: None)
    ) as explorer:
        next(None for _ in explorer.search() if explorer.archive.frontier > 0)
        yield explorer
