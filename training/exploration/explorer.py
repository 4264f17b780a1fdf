"""The search loop: select an entry, run a random rollout from it, and archive the result."""

import itertools
import random
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyagent.bundled import list_route_paths
from pyagent.emulator.client import Emulator
from pyagent.emulator.game import Game
from pyagent.envs.starts import ROUTE_FILE
from pyagent.errors import InputError
from pyagent.movie import Movie, Result
from pyagent.movies.replay import DesyncError
from pyagent.state.cells import CellEncoder, Floats, hash_cells
from training.config.search import SearchConfig
from training.exploration import storage
from training.exploration.archive import Archive, ArchiveEntry
from training.exploration.graph import TransitionGraph
from training.exploration.refinement import Fight, RouteRefiner
from training.exploration.requests import RolloutRequestBuilder
from training.exploration.routes import Trace, record_route, trace_first_route, trace_inputs, trace_movie
from training.exploration.selection import CellSelector, select_expansion_entries
from training.exploration.strategy import SearchStrategy
from training.exploration.tasks import ExplorationResult, ExplorationTask, RolloutRequest, run_task
from training.exploration.trajectories import ReplayPlan, StateCache, TrajectoryNode
from training.exploration.updater import ArchiveUpdater
from training.exploration.workers import ExplorationWorker, ExplorationWorkerPool
from training.run.directory import ARCHIVE_FILE, LATEST_ROUTE_FILE, MAP_FILE
from training.run.events import EventCode, LogEvent

_MAX_STEPS_WITHOUT_ENTRY = 100_000


class _TaskStart(NamedTuple):
    node: TrajectoryNode
    request: RolloutRequest | None = None  # None if only the node's state is needed
    uses_all_actions: bool = False
    action_weights: bytes = b""
    hit_step: int = 0
    refiner: RouteRefiner | None = None  # which then gets the result, in place of the archive


class _PendingTask(NamedTuple):
    start: _TaskStart
    replay: ReplayPlan
    future: Future[ExplorationResult]


class Explorer:
    """Results are processed in submission order, so `seed`, `config` and `cpu_count` determine the search.

    The constructor writes no file and logs no event. `save` may be called from another thread.
    """

    def __init__(
        self,
        game: Game,
        directory: Path,
        config: SearchConfig,
        seed: int,
        launch_workers: Callable[[int], Sequence[ExplorationWorker]],
        cpu_count: int,
        log_event: LogEvent,
    ) -> None:
        if not game.has_position:
            raise InputError(
                f"the search needs the player's position, and the game file of {game.title} has no variables "
                "x and y. docs/add-a-game.md shows how to find them."
            )
        self.game, self.config = game, config
        self.route_path = directory / ROUTE_FILE  # where `publish` last wrote the search's route
        self.steps = self._title_steps = 0
        self._directory, self._log_event = directory, log_event
        self._generator = random.Random()
        self._state_cache = StateCache(config.state_cache)
        self._search_tasks: deque[_PendingTask] = deque()
        self._refiner: RouteRefiner | None = None
        self._lock = threading.Lock()  # held while the archive changes or is saved; never while waiting
        self._queued_events: deque[tuple[EventCode, str]] = deque()
        self._reported_stalls: set[tuple[int, str]] = set()
        self._published: tuple[TrajectoryNode, Result] | None = None
        self._must_back_up_archive = self._must_back_up_route = False
        self._create_empty_archive()
        counters = None
        if (path := directory / ARCHIVE_FILE).exists():
            counters = storage.load_archive(path, self.archive, self.graph)
            self.steps, self._title_steps = counters.steps, counters.title_steps
            self._strategy.set_state(counters.strategy)
        self._generator.seed(f"{seed} {self.steps}")
        self._is_constructed = False
        self._bundled_trace: Future[tuple[str, Trace] | None] | None = None
        self._is_new_search = not counters and not (directory / ROUTE_FILE).exists()
        self._pool = ExplorationWorkerPool(
            launch_workers, cpu_count + config.extra_workers, partial(self._log, EventCode.EMULATOR_REPLACED)
        )
        try:
            if counters:
                self._verify_archive(counters)
            else:
                self._add_first_entries()
            self._import_run_route(is_new_archive=not counters)
        except BaseException:
            self.close()
            raise
        self._is_constructed = True

    @property
    def stages_cleared(self) -> int:
        return self.game.count_cleared_stages(self.archive.frontier, bool(self.archive.winner))

    def search(self) -> Iterator[None]:
        """Search until the game is finished, yielding after each rollout.

        A new generator takes over the rollouts that the last one left in flight, so stopping and restarting
        does not change the search.
        """

        def select_start() -> _TaskStart | None:
            if self.archive.winner:
                return None
            if self._refiner and (start := self._select_refinement_start(self._refiner)):
                return start
            plan = self._strategy.plan_search_rollout()
            escalation = self._strategy.describe_new_escalation()
            if escalation and (stall := (self.archive.frontier, escalation)) not in self._reported_stalls:
                self._reported_stalls.add(stall)
                self._log(
                    EventCode.SEARCH_STALLED,
                    f"the search is stuck {self.describe_frontier()}; trying {escalation}",
                )
            entry = self._selector.select_entry(plan.stage, by_novelty=plan.by_novelty)
            request, action_weights = self._request_builder.build_search_request(plan, entry)
            return _TaskStart(entry.node, request, plan.use_all_actions, action_weights, entry.hit_step)

        return self._run_rollouts(select_start, self._search_tasks)

    def expand_graph(self, stage: int) -> Iterator[None]:
        """Add edges to the graph of a crossed `stage`, yielding after each rollout."""
        entries: list[ArchiveEntry] = []
        counter = itertools.count()

        def select_start() -> _TaskStart | None:
            rollout_count = next(counter)
            if not entries:
                entries.extend(
                    select_expansion_entries(
                        *self.locate_entries(stage), rollout_count, self.config.expansion, self._generator
                    )
                )
            if not entries:
                return None
            entry = entries.pop()
            entry.selection_count += 1
            request = self._request_builder.build_uniform_request(self._strategy.plan_rollout(stage))
            return _TaskStart(entry.node, request, hit_step=entry.hit_step)

        return self._run_rollouts(select_start, deque())

    def locate_entries(self, stage: int) -> tuple[list[ArchiveEntry], Floats, Floats]:
        """Return each cell's best entry, its distance to the exit and its detour from the shortest path."""
        entries = self.archive.list_best_entries(stage)
        keys, to_exit, detours = self.graph.compute_distances(self.archive.entrances[stage].cell)
        entry_keys = hash_cells(np.array([entry.cell for entry in entries]))
        rows = np.minimum(np.searchsorted(keys, entry_keys), len(keys) - 1)
        is_node = keys[rows] == entry_keys
        return entries, np.where(is_node, to_exit[rows], np.inf), np.where(is_node, detours[rows], np.inf)

    def has_exit_path(self, stage: int) -> bool:
        """Return whether some entry of `stage` has a path to its exit without a death."""
        is_reached = stage in self.archive.stages and stage in self.archive.entrances
        return is_reached and bool(np.isfinite(self.locate_entries(stage)[1]).any())

    def restore_states(self, nodes: Sequence[TrajectoryNode]) -> Iterator[bytes]:
        """Yield the emulator state of each node, in order."""
        tasks: deque[_PendingTask] = deque()
        for count, node in enumerate(nodes, 1):
            tasks.append(self._submit_task(_TaskStart(node)))
            while tasks and (len(tasks) > self._max_pending_tasks or count == len(nodes)):
                task = tasks.popleft()
                states = self._collect_result(task).states
                yield states[-1] if states else task.replay.state or b""

    def import_movie(self, path: Path) -> None:
        """Archive the states of the movie at `path`, so that the search can continue from any of them."""
        movie = Movie.load(path)
        if movie.header.state:
            raise InputError(f"{path} starts in mid-game, and the search needs inputs from power-on")
        self._add_trace(self._pool.submit(partial(trace_movie, movie=movie)).result(), allow_deaths=True)

    def request_bundled_route(self) -> None:
        """Start to replay the bundled routes, unless the run already has an archive or a route."""
        if self.config.use_bundled_route and self._is_new_search:
            movies = {path.name: Movie.load(path) for path in list_route_paths(self.game.name)}
            self._bundled_trace = self._pool.submit(partial(trace_first_route, movies=movies))
        self._is_new_search = False

    def import_bundled_route(self) -> None:
        """Archive the first of those routes that replays."""
        self.request_bundled_route()
        future, self._bundled_trace = self._bundled_trace, None
        if future and (found := future.result()):
            self._add_trace(found[1], allow_deaths=True)
            text = f"the search starts from the bundled route {found[0]}"
            self._queued_events.append((EventCode.SEARCH_STARTED, text))

    def describe_frontier(self) -> str:
        best = self.archive.get_best_entry()
        # The entry that finishes the game need not be in any bucket.
        bucket = self.archive.stages.get(best.cell.stage, {}).get(best.cell.progress)
        rooms = sorted({entry.cell.room for entry in (bucket.entries if bucket else [best])})
        resources = "".join(
            f", {name} {amount}" for name, amount in zip(self.game.resources, best.resources, strict=False)
        )
        location = f"in stage {best.cell.stage} at progress {best.cell.progress}"
        return f"{location}, rooms {' '.join(map(str, rooms))}{resources}"

    def save(self) -> None:
        """Write the archive."""
        self._flush_events()
        path = self._directory / ARCHIVE_FILE
        with self._lock:
            if self._must_back_up_archive and path.exists():
                storage.back_up_file(path)
            self._must_back_up_archive = False
            counters = storage.SearchCounters(
                steps=self.steps,
                title_steps=self._title_steps,
                strategy=self._strategy.get_state(),
                columns=self._column_names,
            )
            storage.save_archive(path, self.archive, self.graph, counters)

    def publish(self) -> Result:
        """Write the map and the route, and return the result of replaying the route from power-on.

        If route.movie holds a better route, it stays, and `route_path` names the file written instead.
        """
        self._flush_events()
        storage.save_map(
            self._directory / MAP_FILE,
            self.game.name,
            self.updater.cells.names,
            self.archive,
            self.graph,
        )
        node = self.archive.get_best_entry().node
        if self._published is None or self._published[0] is not node:
            inputs = node.get_inputs_from_power_on()
            movie = self._pool.submit(
                partial(record_route, inputs=inputs, title_steps=self._title_steps)
            ).result()
            self.route_path = storage.save_route(
                self._directory / ROUTE_FILE, movie, force_backup=self._must_back_up_route
            )
            self._must_back_up_route &= self.route_path.name != ROUTE_FILE
            assert movie.result
            self._published = node, movie.result
        return self._published[1]

    def close(self) -> None:
        self._pool.close()

    @property
    def _max_pending_tasks(self) -> int:
        return self.config.tasks_per_worker * self._pool.worker_count

    @property
    def _column_names(self) -> list[str]:
        return [*self.updater.cells.names, *self.game.resources]

    @property
    def _rank(self) -> tuple[bool, int]:
        """Comparable with `storage.get_route_rank`."""
        return bool(self.archive.winner), self.stages_cleared

    def _log(self, code: EventCode, text: str) -> None:
        if self._is_constructed:
            self._log_event(code, text)
        else:
            self._queued_events.append((code, text))

    def _flush_events(self) -> None:
        with self._lock:
            while self._queued_events:
                self._log_event(*self._queued_events.popleft())

    def _create_empty_archive(self) -> None:
        self.archive = Archive(self._generator, self.config, CellEncoder(self.game).inventory_coordinates)
        self.graph = TransitionGraph(self.config.graph)
        self._request_builder = RolloutRequestBuilder(self.game, self.archive, self.config, self._generator)
        self.updater = ArchiveUpdater(self.game, self.archive, self.graph, self.config)
        self._selector = CellSelector(self.archive, self.config.selection, self._generator)
        self._strategy = SearchStrategy(self.archive, self.config, self._generator)

    def _add_first_entries(self) -> None:
        start = TrajectoryNode(None, self._pool.submit(Emulator.start).result())
        self._title_steps = start.steps
        while not self.archive.stages:
            request = self._request_builder.build_uniform_request(
                self._strategy.plan_rollout(self.game.stages[0])
            )
            self._process_rollout(self._submit_task(_TaskStart(start, request)))
            if not self.archive.stages and self.steps > _MAX_STEPS_WITHOUT_ENTRY:
                raise InputError(
                    f"the player of {self.game.title} is never `playing` and `steady`: check its game file"
                )

    def _verify_archive(self, counters: storage.SearchCounters) -> None:
        """Replay the best trajectory, and rebuild the archive from it if the stored entries disagree."""
        archive = self.archive
        best = archive.get_best_entry()
        inputs = best.node.get_inputs_from_power_on()
        trace = self._pool.submit(
            partial(trace_inputs, inputs=inputs, title_steps=self._title_steps)
        ).result()
        cells = self.updater.cells.encode(trace.records["values"])
        resources = self.updater.get_resources(trace.records["values"])
        ancestors = set(best.node.iterate_to_root())
        if counters.columns in (None, self._column_names) and all(
            (row := entry.node.steps) < len(cells)
            and (entry.cell, entry.resources) == (tuple(cells[row].tolist()), tuple(resources[row].tolist()))
            for entry in (best, *archive.entrances.values(), *archive.entries.values())
            if entry.node in ancestors
        ):
            return
        stored_rank = self._rank
        self._create_empty_archive()
        self._strategy.max_deaths = counters.strategy.deaths
        self._add_trace(trace, allow_deaths=False)
        problem = f"{self._directory / ARCHIVE_FILE} was made with another game file, openMSX or system ROM"
        if not self.archive.stages or self._rank < stored_rank:
            raise InputError(
                f"{problem}: its inputs cleared {stored_rank[1]} stages, and here they do not. "
                "Use the original set-up, or move the file away to start a new search."
            )
        self._must_back_up_archive = True
        self._log(EventCode.ARCHIVE_REPAIRED, f"{problem}, so it was rebuilt from its best trajectory")

    def _import_run_route(self, *, is_new_archive: bool) -> None:
        """Archive the run's route if it may get further than the archive does."""
        path = self._directory / ROUTE_FILE
        movie = storage.load_route(path)
        if not movie or (not is_new_archive and movie.result and storage.get_route_rank(movie) <= self._rank):
            return
        try:
            trace = self._pool.submit(partial(trace_movie, movie=movie, as_episode=True)).result()
        except (DesyncError, InputError) as error:
            self._must_back_up_route = True
            self._log(
                EventCode.ARCHIVE_REPAIRED,
                f"{path} does not replay here: {error}. It stays until the search gets as far; until then "
                f"the search's route is {LATEST_ROUTE_FILE}.",
            )
        else:
            self._add_trace(trace, allow_deaths=True)
            self._log(
                EventCode.ARCHIVE_REPAIRED, f"the search continues from {path}, which its archive lacked"
            )

    def _add_trace(self, trace: Trace, *, allow_deaths: bool) -> None:
        """With `allow_deaths`, the search may afterwards lose as many lives as `trace` did."""
        node, strategy, columns = TrajectoryNode(None, b""), self._strategy, self.game.columns
        with self._lock:
            for inputs, records in trace.split_at_steady_states(columns.index("steady")):
                if allow_deaths:
                    deaths = records["values"][:, columns.index("deaths")]
                    strategy.max_deaths = int(deaths.max(initial=strategy.max_deaths))
                self.updater.add_rollout(node, inputs, records, max_deaths=strategy.max_deaths)
                node = TrajectoryNode(node, inputs)

    def _run_rollouts(
        self,
        select_start: Callable[[], _TaskStart | None],
        tasks: deque[_PendingTask],
    ) -> Iterator[None]:
        self._flush_events()
        while True:
            with self._lock:
                start = select_start()
            if not start:
                return
            tasks.append(self._submit_task(start))
            if len(tasks) >= self._max_pending_tasks:
                frontier = self.archive.frontier
                had_hits = frontier in self.archive.hit_inputs
                self._process_rollout(tasks.popleft())
                if tasks is self._search_tasks:
                    self._start_refinement(frontier, had_hits)
                yield

    def _select_refinement_start(self, refiner: RouteRefiner) -> _TaskStart | None:
        """Return None, and apply the result, when the refinement is over."""
        if not (entry := refiner.select_entry()):
            refiner.apply_result()
            self._refiner = None
            return None
        if not refiner.should_guide(entry):
            request, _ = self._request_builder.build_search_request(
                self._strategy.plan_rollout(refiner.stage), entry, may_extend=False
            )
        else:
            request = self._request_builder.build_guided_request(entry, refiner.inputs_by_cell)
        return _TaskStart(entry.node, request, refiner=refiner)

    def _start_refinement(self, stage: int, had_hits: bool) -> None:
        """Refine `stage`, the frontier before the last rollout, if that left it or made its first hit."""
        archive = self.archive
        has_hits, is_crossed = stage in archive.hit_inputs, archive.frontier > stage
        fight = Fight.find(archive, stage) if has_hits and not had_hits and not is_crossed else None
        if (fight or (is_crossed and not has_hits)) and stage in archive.entrances:
            self._refiner = RouteRefiner(
                self.game, archive, self.graph, self.config, self._generator, stage, fight
            )

    def _submit_task(self, start: _TaskStart) -> _PendingTask:
        replay = self._state_cache.plan_replay(start.node, must_save=start.request is None)
        task = ExplorationTask(
            replay.state, list(replay.segments.values()), replay.remaining_inputs, start.request
        )
        return _PendingTask(start, replay, self._pool.submit(partial(run_task, task=task)))

    def _collect_result(self, task: _PendingTask) -> ExplorationResult:
        result = task.future.result()
        self.steps += result.step_count
        for node, state in zip(task.replay.segments, result.states, strict=True):
            self._state_cache.add_state(node, state)
        return result

    def _process_rollout(self, task: _PendingTask) -> None:
        result, strategy = self._collect_result(task), self._strategy
        if refiner := task.start.refiner:
            refiner.remaining_steps -= result.step_count
            with self._lock:
                refiner.updater.add_rollout(
                    task.start.node, result.inputs, result.records, max_deaths=strategy.max_deaths
                )
            return
        known_stages, previous_winner = set(self.archive.entrances), self.archive.winner
        with self._lock:
            improved_stages = self.updater.add_rollout(
                task.start.node,
                result.inputs,
                result.records,
                fine_stages=strategy.fine_stages,
                max_deaths=strategy.max_deaths,
                uses_all_actions=task.start.uses_all_actions,
                action_weights=task.start.action_weights,
                origin_hit_step=task.start.hit_step,
            )
        for stage in improved_stages:
            strategy.record_improved_entrance(stage)
            if known_stages and stage not in known_stages:
                self._log(EventCode.STAGE_REACHED, f"the search has reached stage {stage}")
        if self.archive.winner and not previous_winner:
            self._log(EventCode.GAME_FINISHED, "the search has finished the game")
