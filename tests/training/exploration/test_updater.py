"""The archive, the graph and the strategy, on synthetic rollouts."""

import random
from collections import Counter

import numpy as np
import pytest

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import NO_KEYS, Codec, pack_input
from pyagent.state.cells import Cell, CellEncoder, X
from training.config.search import SearchConfig, StateCacheConfig
from training.exploration import storage
from training.exploration.archive import VISITS, Archive
from training.exploration.graph import TransitionGraph
from training.exploration.refinement import Fight, RouteRefiner
from training.exploration.requests import RolloutRequestBuilder
from training.exploration.selection import CellSelector
from training.exploration.strategy import SearchStrategy
from training.exploration.trajectories import StateCache, TrajectoryNode
from training.exploration.updater import ArchiveUpdater

STEP = pack_input(NO_KEYS, 4, 0)

# Distinct inputs that no sampler produces.
MARKED = [pack_input(bytes([index + 1]) + bytes(10), 4, 0) for index in range(8)]


@pytest.fixture(scope="module")
def game():
    with Emulator.launch(Setup()) as emulator:
        return emulator.game


class SyntheticSearch:
    def __init__(self, game, **sections):
        self.game, self.config = game, SearchConfig(**sections)
        self.archive, self.graph = (
            Archive(random.Random(0), self.config, CellEncoder(game).inventory_coordinates),
            TransitionGraph(self.config.graph),
        )
        self.updater = ArchiveUpdater(game, self.archive, self.graph, self.config)
        self.strategy = SearchStrategy(self.archive, self.config, random.Random(0))
        self.selector = CellSelector(self.archive, self.config.selection, random.Random(0))

    def add_rollout(self, xs, times=1, origin=None, inputs=None, updater=None, **columns):
        """`xs` has the cell's x at each step. Each other column is a number or a list."""
        records = np.zeros(len(xs), Codec(self.game).dtype)
        for name, values in ({"x": 16 * np.array(xs), "steady": 1, "health": 32} | columns).items():
            records["values"][:, self.game.columns.index(name)] = values
        for _ in range(times):
            (updater or self.updater).add_rollout(
                origin or TrajectoryNode(None, b""), inputs or STEP * (len(xs) - 1), records
            )

    def build_requests(self, entry):
        builder = RolloutRequestBuilder(self.game, self.archive, self.config, random.Random(0))
        return [builder.build_search_request(self.strategy.plan_rollout(0), entry) for _ in range(40)]

    def find_entry(self, x):
        return next((e for e in self.archive.entries.values() if (e.cell.stage, e.cell.x) == (0, x)), None)

    def find_next_x(self, x):
        paths = self.graph.compute_paths(0)
        (row,) = np.flatnonzero(paths.keys == self.find_entry(x).cell.key)
        return paths.cells[paths.next_rows[row], X] if np.isfinite(paths.distances[row]) else None


@pytest.fixture
def search(game):
    return SyntheticSearch(game)


def test_a_cell_keeps_the_trajectory_with_more_health_and_then_the_shorter(search):
    search.add_rollout([0, 0, 0, 1], health=20)
    search.add_rollout([0, 1], health=20)
    assert search.find_entry(1).node.steps == 1
    search.add_rollout([0, 0, 0, 0, 0, 1], health=24)
    search.add_rollout([0, 1], health=20)
    assert (search.find_entry(1).node.steps, search.find_entry(1).resources[0]) == (5, 24)


def test_a_state_in_mid_air_or_just_before_damage_is_not_archived(search):
    search.add_rollout(
        [0, 1, 2, 2, 2, 2, 3, 4, 4], steady=[1, 0, 1, 1, 1, 1, 1, 0, 0], health=[32] * 7 + [28] * 2
    )
    assert [x for x in range(5) if search.find_entry(x)] == [0, 2]


def test_a_longer_path_is_preferred_to_one_with_damage(search):
    search.add_rollout([0, 1, 2, 3, 4, 5, 0], times=5, stage=[0] * 6 + [1])
    search.add_rollout([0, 0, 0, 0, 3, 5], times=5, steady=[1, 1, 1, 1, 0, 1], health=[32] * 4 + [28] * 2)
    assert search.find_next_x(0) == 1


def test_a_shortcut_is_used_only_once_it_has_been_repeated(search):
    search.add_rollout([0, 1, 2, 3, 0], times=20, stage=[0] * 4 + [1])
    search.add_rollout([0, 3])
    assert search.find_next_x(0) == 1
    search.add_rollout([0, 3], times=20)
    assert search.find_next_x(0) == 3


def test_a_death_is_no_edge_and_a_dead_end_has_no_path(search):
    search.add_rollout([0, 1, 0], stage=[0, 0, 1])
    search.add_rollout([0, 7, 7, 7, 7, 7, 7, 1], steady=[1] * 6 + [0, 1], deaths=[0] * 6 + [1, 1])
    assert search.find_next_x(7) is None


def test_the_damage_filter_can_be_disabled(game):
    search = SyntheticSearch(game, archive={"damage_lookahead_steps": 0})
    search.add_rollout([0, 1, 2], health=[32, 32, 28])
    assert all(map(search.find_entry, range(3)))


def test_an_archive_loads_whole_even_with_a_lower_cell_limit(search, game, tmp_path):
    origin = TrajectoryNode(TrajectoryNode(None, STEP), STEP * 2)
    search.add_rollout([0, 1, 2, 0], stage=[0, 0, 0, 1], origin=origin)
    search.selector.select_entry(0, by_novelty=True)
    counters = storage.SearchCounters(steps=9, title_steps=1, strategy=search.strategy.get_state())
    storage.save_archive(tmp_path / "a", search.archive, search.graph, counters)
    loaded = SyntheticSearch(game, archive={"max_cells_per_bucket": 1})
    assert storage.load_archive(tmp_path / "a", loaded.archive, loaded.graph) == counters
    assert loaded.find_entry(2).node.get_inputs_from_power_on() == STEP * 5
    assert (loaded.graph.cells, loaded.graph.edges) == (search.graph.cells, search.graph.edges)
    np.testing.assert_array_equal(loaded.archive.stages[0][0].counts, search.archive.stages[0][0].counts)
    assert loaded.archive.entrances.keys() == {0, 1}


@pytest.mark.parametrize(("resource_weight", "expected_count"), [(32, 0), (0, 50)])
def test_selection_prefers_resources_by_its_weight(game, resource_weight, expected_count):
    search = SyntheticSearch(game, selection={"resource_weight": resource_weight})
    search.add_rollout([0, 0])
    search.add_rollout([1, 1], health=1)
    count = sum(search.selector.select_entry(0, by_novelty=False).cell.x for _ in range(100))
    assert count == pytest.approx(expected_count, rel=0.2)


def count_selections_by_progress(search):
    return Counter(search.selector.select_entry(0, by_novelty=True).cell.progress for _ in range(400))


@pytest.mark.parametrize(
    ("selection", "min_count"), [({"superseded_weight": 0.25, "count_exponent": 2}, 120), ({}, 80)]
)
def test_a_dead_end_with_more_progress_does_not_take_every_selection(game, selection, min_count):
    search = SyntheticSearch(game, selection=selection)
    search.add_rollout(range(15))
    search.add_rollout(range(15), progress=1)
    counts = count_selections_by_progress(search)
    assert counts[1] > counts[0] > min_count


def test_a_bucket_behind_several_dead_ends_is_selected_once_they_are_exhausted(search):
    for progress in range(4):
        search.add_rollout(range(15), progress=progress)
        search.archive.stages[0][progress].counts[:, VISITS] += 1e4 * bool(progress)
    assert count_selections_by_progress(search)[0] > 390


def test_selections_in_a_boss_fight_go_to_the_latest_hits(search):
    search.add_rollout([0] * 10, progress=range(10), boss_health=range(100, 90, -1))
    counts = count_selections_by_progress(search)
    assert counts[9] + counts[8] > 280


@pytest.mark.parametrize(("max_phase", "expected_count"), [(12, 3), (1, 2), (0, 1)])
def test_the_steps_since_a_hit_divide_a_cell(game, max_phase, expected_count):
    search = SyntheticSearch(game, boss={"max_phase": max_phase})
    search.add_rollout([0] * 80, progress=[0] * 40 + [1] * 40, boss_health=[9] * 40 + [8] * 40)
    assert [len(bucket.entries) for bucket in search.archive.stages[0].values()] == [1, expected_count]
    assert len(search.archive.list_best_entries(0)) == 2


@pytest.mark.parametrize("probability", [0, 1])
def test_the_inputs_before_a_hit_are_reused_in_its_fight_only(game, probability):
    search = SyntheticSearch(game, boss={"reuse_probability": probability})
    hit = b"".join(MARKED[:4])
    search.add_rollout([0, 0, 0, 0, 1], inputs=hit, progress=[0] * 4 + [1], boss_health=[9] * 4 + [8])
    for x, expected in enumerate([False, bool(probability)]):
        assert (
            any(hit in request.inputs for request, _ in search.build_requests(search.find_entry(x)))
            == expected
        )


def add_fatal_jump(search, **columns):
    search.add_rollout(
        [0, 1, 2, 3, 3], inputs=b"".join(MARKED[:4]), steady=[1, 1, 0, 0, 0], deaths=[0] * 4 + [1], **columns
    )
    return [entry for entry in search.archive.entries.values() if entry.jump_inputs]


def test_a_fatal_jump_is_retried_from_its_take_off_after_a_wait(search):
    entries = sorted(add_fatal_jump(search), key=lambda entry: entry.jump_inputs)
    assert [(entry.cell.x, entry.node.steps, entry.jump_inputs) for entry in entries] == [
        (1, 1, MARKED[1]),
        (1, 1, MARKED[1] + MARKED[2]),
    ]
    waits = {request.inputs.index(MARKED[1]) // len(STEP) for request, _ in search.build_requests(entries[1])}
    assert 1 <= min(waits) < 5 < 40 < max(waits) <= 120


def test_a_jump_is_not_archived_if_damage_preceded_the_death_or_the_mechanism_is_disabled(search, game):
    assert not add_fatal_jump(search, health=[4, 4, 4, 0, 0])
    assert not add_fatal_jump(SyntheticSearch(game, fatal_jumps={"enabled": False}))


def test_jumps_and_hits_are_saved_with_the_archive(search, game, tmp_path):
    assert add_fatal_jump(search)
    search.add_rollout([0, 0], progress=[0, 1], boss_health=[9, 8])
    counters = storage.SearchCounters(steps=9, title_steps=1, strategy=search.strategy.get_state())
    storage.save_archive(tmp_path / "a", search.archive, search.graph, counters)
    loaded = SyntheticSearch(game)
    storage.load_archive(tmp_path / "a", loaded.archive, loaded.graph)
    expected, actual = (
        [(key, entry.jump_inputs, entry.hit_step) for key, entry in each.archive.entries.items()]
        for each in (search, loaded)
    )
    assert (actual, loaded.archive.hit_inputs) == (expected, {0: [STEP]})


@pytest.mark.parametrize(("probability", "expected_share"), [(1, 0.5), (0, 0.1)])
def test_inventory_classes_get_equal_shares_whatever_their_size(game, probability, expected_share):
    game = game.model_copy(update={"inventory": ("sign",)})
    search = SyntheticSearch(game, selection={"inventory_probability": probability})
    search.add_rollout(range(9))
    search.add_rollout([0, 0], sign=1)
    count = sum(search.selector.select_entry(0, by_novelty=True).cell[-1] for _ in range(400))
    assert count / 400 == pytest.approx(expected_share, abs=0.05)


def test_a_state_is_not_archived_shortly_before_it_loses_an_item(game):
    search = SyntheticSearch(game.model_copy(update={"inventory": ("sign",)}))
    search.add_rollout([0] * 5 + [1] * 31 + [2, 3], sign=[1] * 37 + [0])
    assert [x for x in range(4) if search.find_entry(x)] == [0, 3]


def create_refiner(search, fight=None):
    return RouteRefiner(search.game, search.archive, search.graph, search.config, random.Random(0), 0, fight)


@pytest.mark.parametrize(
    ("xs", "health", "expected_steps"),
    [([0, 1, 0], 28, 2), ([0, 1, 0], 24, 6), ([0] * 8 + [1, 0], 28, 6), ([0] * 8 + [1, 0], 32, 9)],
)
def test_a_refined_crossing_is_used_if_it_is_healthier_or_as_healthy_and_shorter(
    search, xs, health, expected_steps
):
    search.add_rollout([0, 0, 0, 0, 0, 1, 0, 7], stage=[0] * 6 + [1] * 2, health=28)
    refiner = create_refiner(search)
    assert refiner.select_entry().cell.x == 0
    search.add_rollout(xs, updater=refiner.updater, stage=[0] * (len(xs) - 1) + [1], health=health)
    is_improved = expected_steps != 6
    assert (refiner.select_entry() is None) == is_improved
    refiner.apply_result()
    assert search.archive.entrances[1].node.steps == expected_steps
    assert [entry.cell.x for entry in search.archive.list_best_entries(1)] == ([0] if is_improved else [0, 7])


def test_a_stage_with_a_boss_is_refined_up_to_the_fight(search):
    columns = {"progress": [0] * 6 + [2, 3], "room": [0] * 6 + [1, 1], "boss_health": [9] * 7 + [8]}
    search.add_rollout([0, 0, 0, 0, 0, 1, 5, 5], **columns)
    fight = Fight.find(search.archive, 0)
    assert fight == (2, 1)
    refiner = create_refiner(search, fight)
    search.add_rollout([0, 1, 5], updater=refiner.updater, progress=[0, 0, 2], room=[0, 0, 1])
    refiner.apply_result()
    best = search.archive.get_best_entry()
    assert (best.cell.progress, best.node.steps, best.hit_step) == (2, 2, 2)
    assert search.selector.select_entry(0, by_novelty=True).cell.progress <= 2


def test_refinement_can_be_disabled(game):
    search = SyntheticSearch(game, refinement={"max_steps_ratio": 0})
    search.add_rollout([0, 1, 0], stage=[0, 0, 1])
    assert create_refiner(search).select_entry() is None


def test_an_entry_passes_its_action_weights_on_to_its_first_rollouts_only(game):
    search = SyntheticSearch(game, rollout={"weight_reuse_probability": 1})
    search.add_rollout([0, 1])
    entry = search.find_entry(1)
    entry.action_weights = bytes(action.name == "NOOP" for action in game.actions)
    assert all(request.inputs.endswith(STEP * 100) for request, _ in search.build_requests(entry))
    entry.selection_count = 5
    assert len({weights for _, weights in search.build_requests(entry)}) == 40


def test_a_gain_is_propagated_along_known_transitions(game):
    search = SyntheticSearch(game, propagation={"probability": 1})
    search.add_rollout(range(9), inputs=b"".join(MARKED), health=20)
    search.add_rollout([0, 0], progress=1, health=20)
    unchanged, with_key = (search.archive.stages[0][progress].entries[0] for progress in (0, 1))
    assert all(request.guide is None for request, _ in search.build_requests(unchanged))
    search.add_rollout([0, 0], health=24)
    for entry in with_key, search.find_entry(0):
        expected = {Cell((*entry.cell[:X], x, *entry.cell[X + 1 :])).key: MARKED[x] for x in range(8)}
        assert all(request.guide.inputs_by_cell == expected for request, _ in search.build_requests(entry))


@pytest.mark.parametrize(("health", "is_superseded"), [(26, True), (25, False)])
def test_progress_supersedes_a_slightly_healthier_bucket(game, health, is_superseded):
    search = SyntheticSearch(game, selection={"novelty_resource_weight": 0})
    search.add_rollout(range(15))
    search.add_rollout(range(15), progress=1, health=health)
    assert (count_selections_by_progress(search)[1] > 250) == is_superseded


def test_a_cached_state_shortens_the_replay_of_later_cells_of_its_rollout(search):
    search.add_rollout([0, 0, 1, 1, 1, 2], inputs=b"".join(MARKED[:5]))
    cache = StateCache(StateCacheConfig())
    cache.add_state(search.find_entry(1).node, b"state")
    assert cache.plan_replay(search.find_entry(2).node, must_save=False) == (
        b"state",
        {},
        b"".join(MARKED[2:5]),
    )


@pytest.mark.parametrize(("step_count", "expected_steps"), [(0, 7), (1, 6), (2, 5), (4, 3), (9, 2)])
def test_a_node_is_rewound_through_its_ancestors(step_count, expected_steps):
    node = None
    for start, end in (0, 2), (2, 5), (5, 7):
        node = TrajectoryNode(node, b"".join(MARKED[start:end]))
    assert node.rewind(step_count).get_inputs_from_power_on() == b"".join(MARKED[:expected_steps])


def plan_stalled_search(search):
    """Return the plans before the first escalation level, and the last ones of a long stall."""
    search.add_rollout([0, 1])
    search.add_rollout([0, 1], progress=1, health=4)
    plans = [search.strategy.plan_search_rollout() for _ in range(10_000)]
    return plans[:299], plans[-1000:]


def test_a_stalled_search_escalates_and_allows_a_death_when_low_on_health(search):
    early, late = plan_stalled_search(search)
    assert not any(plan.use_all_actions or plan.continue_after_death for plan in early)
    assert max(plan.max_wait_steps for plan in late) > max(plan.max_wait_steps for plan in early)
    assert any(plan.use_all_actions for plan in late)
    assert any(plan.continue_after_death for plan in late)
    assert search.strategy.fine_stages == {0}


def test_every_escalation_level_can_be_disabled(game):
    names = ("long_rollouts_after", "fine_cells_after", "all_actions_after", "extra_death_interval")
    search = SyntheticSearch(game, escalation=dict.fromkeys(names, 0))
    early, late = plan_stalled_search(search)
    assert not any(plan.use_all_actions or plan.continue_after_death for plan in late)
    assert {plan.max_wait_steps for plan in late + early} == {0}
    assert not search.strategy.fine_stages


@pytest.mark.parametrize(("max_probability", "expected_stages"), [(0.5, {2, 4}), (0, {4})])
def test_backtracking_goes_to_stages_that_lost_health_since_the_last_refill(
    game, max_probability, expected_stages
):
    search = SyntheticSearch(game, backtracking={"max_probability": max_probability})
    for stage, (before, after) in enumerate([(32, 10), (10, 32), (32, 12), (12, 12)]):
        search.add_rollout(
            [0] * 5 + [1] * 5, stage=[stage] * 5 + [stage + 1] * 5, health=[before] * 5 + [after] * 5
        )
    assert {search.strategy.plan_search_rollout().stage for _ in range(200)} == expected_stages


def test_the_state_cache_is_bounded_and_an_evicted_state_is_replayed_from_its_ancestor():
    cache, root = StateCache(StateCacheConfig(max_states=2)), TrajectoryNode(None, STEP)
    first, second = TrajectoryNode(root, STEP * 40), TrajectoryNode(root, STEP * 50)
    cache.add_state(root, b"root")
    cache.add_state(first, b"first")
    cache.plan_replay(second, must_save=False)
    cache.add_state(second, b"second")
    assert len(cache) == 2
    assert cache.plan_replay(first, must_save=False) == (b"root", {first: STEP * 40}, b"")
    assert cache.plan_replay(TrajectoryNode(second, STEP), must_save=False) == (b"second", {}, STEP)
