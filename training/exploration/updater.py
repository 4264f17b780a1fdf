"""Adds a rollout's states to the archive and its transitions to the graph."""

from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.game import Game
from pyagent.emulator.protocol import INPUT
from pyagent.state.cells import (
    CELL_SIZE,
    PROGRESS,
    ROOM,
    STAGE,
    Cell,
    CellEncoder,
    Ints,
    hash_cells,
    hash_positions,
)
from training.config.search import SearchConfig
from training.exploration.archive import Archive, ArchiveEntry, Resources, TransitionInputs
from training.exploration.graph import EXIT, TransitionGraph
from training.exploration.trajectories import NodeChain, TrajectoryNode

# Added to a cell's key. Fine cells add less than CELL_SIZE.
_PHASE_KEY_STRIDE, _AIRBORNE_KEY_OFFSET = CELL_SIZE, 1 << 16


class ArchiveUpdater:
    def __init__(self, game: Game, archive: Archive, graph: TransitionGraph, config: SearchConfig) -> None:
        self.cells = CellEncoder(game)
        self._archive = archive
        self._graph = graph
        self._archive_config = config.archive
        self._max_lead_in_steps = config.refinement.max_lead_in_steps
        self._boss_config = config.boss
        self._archives_fatal_jumps = config.fatal_jumps.enabled
        self._fine_cell_width = config.escalation.fine_cell_width
        self._columns = {name: index for index, name in enumerate(game.columns)}
        self._resource_columns = [self._columns[name] for name in game.resources]
        self._goal_code = game.reasons.index("goal") if "goal" in game.reasons else -1

    def get_resources(self, values: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return a row of `Resources` for each row of `values`. A game with none gets a constant 0."""
        columns = self._resource_columns
        declared = values[:, columns] if columns else np.zeros((len(values), 1), np.int32)
        return np.column_stack([declared, -values[:, self._columns["deaths"]]])

    def add_rollout(
        self,
        origin: TrajectoryNode,
        inputs: bytes,
        records: NDArray[np.void],
        *,
        fine_stages: Container[int] = (),
        max_deaths: int = 0,
        uses_all_actions: bool = False,
        action_weights: bytes = b"",
        origin_hit_step: int = 0,
    ) -> list[int]:
        """Return the stages that the rollout entered with more resources than any before.

        `records` has the record of `origin`, then one for each input. A policy cannot repeat a rollout that
        `uses_all_actions`, so its edges count as damaging. `origin_hit_step` is as `ArchiveEntry.hit_step`.
        """
        archive, values = self._archive, records["values"]
        deaths = values[:, self._columns["deaths"]]
        resources = self.get_resources(values)
        damage_counts = _count_falls(resources[:, [0, -1]])
        cells = self.cells.encode(values)
        keys = hash_cells(cells)
        steady_rows = np.flatnonzero(values[:, self._columns["steady"]])
        is_finished = records["reason"][-1] == self._goal_code
        hit_rows = self._find_hit_rows(values, cells)
        hit_steps = np.full(len(values), origin_hit_step)
        for row in hit_rows:
            hit_steps[row:] = origin.steps + row
        hit_steps *= (cells[:, STAGE] == cells[0, STAGE]) & (deaths == deaths[0])

        chain = NodeChain(origin, inputs)

        def create_entry(row: int, jump_inputs: bytes = b"") -> ArchiveEntry:
            return ArchiveEntry(
                Cell(cells[row].tolist()),
                chain.get_node(row),
                tuple(resources[row].tolist()),
                action_weights=action_weights,
                jump_inputs=jump_inputs,
                hit_step=int(hit_steps[row]),
            )

        edge_damage = damage_counts + uses_all_actions * np.arange(len(values))
        self._add_edges(cells, keys, steady_rows, edge_damage, deaths, is_finished)
        self._store_transition_inputs(cells, inputs, steady_rows, edge_damage)
        is_allowed = deaths <= max_deaths
        is_safe = is_allowed[steady_rows]
        for counts, lookahead_steps in (
            (damage_counts, self._archive_config.damage_lookahead_steps),
            (
                _count_falls(cells[:, self.cells.inventory_coordinates]),
                self._archive_config.inventory_lookahead_steps,
            ),
        ):
            is_safe &= (
                counts[np.minimum(steady_rows + lookahead_steps, len(values) - 1)] == counts[steady_rows]
            )
        safe_rows = steady_rows[is_safe]
        if cells[0, STAGE] in fine_stages:
            keys = keys + values[:, self._columns["x"]] % CELL_SIZE // self._fine_cell_width
        phases = (origin.steps + np.arange(len(values)) - hit_steps) // self._boss_config.phase_steps
        keys = keys + _PHASE_KEY_STRIDE * np.minimum(phases, self._boss_config.max_phase) * (hit_steps > 0)
        for row in hit_rows:
            self._store_hit_inputs(int(cells[row, STAGE]), chain.get_node(row))
        take_off, air_rows = _find_fatal_jump(cells, steady_rows, damage_counts, deaths)
        if self._archives_fatal_jumps and is_allowed[take_off]:
            for key, row in air_rows.items():
                if archive.record_visit(key, tuple(resources[take_off].tolist()), origin.steps + take_off):
                    jump_inputs = inputs[take_off * INPUT.itemsize : row * INPUT.itemsize]
                    archive.add_entry(key, create_entry(take_off, jump_inputs))
        visited: set[tuple[int, Resources]] = set()
        for row, key, amounts in zip(
            safe_rows.tolist(),
            keys[safe_rows].tolist(),
            map(tuple, resources[safe_rows].tolist()),
            strict=True,
        ):
            if (key, amounts) not in visited and (row or key not in archive.entries):
                visited.add((key, amounts))
                if archive.record_visit(key, amounts, origin.steps + row):
                    archive.add_entry(key, create_entry(row))
        if is_finished and archive.winner is None:
            archive.winner = create_entry(len(values) - 1)
        stages = cells[steady_rows, STAGE]
        stage_changes = np.diff(stages, prepend=stages[:1] if archive.entrances else -1)
        return [
            int(cells[row, STAGE])
            for row in steady_rows[np.flatnonzero(stage_changes)]
            if is_allowed[row] and archive.record_entrance(create_entry(row))
        ]

    def _store_transition_inputs(
        self, cells: Ints, inputs: bytes, steady_rows: NDArray[np.intp], damage_counts: Ints
    ) -> None:
        keys = hash_positions(cells, self.cells.inventory_coordinates)
        changes = np.flatnonzero(np.diff(keys[steady_rows]))
        arrival = int(steady_rows[0]) if len(changes) else 0
        for start, end in zip(steady_rows[changes].tolist(), steady_rows[changes + 1].tolist(), strict=True):
            stage, first = int(cells[start, STAGE]), max(arrival, start - self._max_lead_in_steps)
            if cells[end, STAGE] >= stage and damage_counts[first] == damage_counts[end]:
                targets = self._archive.transition_inputs[stage].setdefault(int(keys[start]), {})
                target = int(keys[end]) if cells[end, STAGE] == stage else EXIT
                latest = inputs[first * INPUT.itemsize : end * INPUT.itemsize]
                shortest = min(latest, targets[target].shortest, key=len) if target in targets else latest
                targets[target] = TransitionInputs(shortest, latest)
            arrival = end

    def _find_hit_rows(self, values: NDArray[np.int32], cells: Ints) -> list[int]:
        if (column := self._columns.get("boss_health")) is None:
            return []
        is_hit = (values[1:, column] < values[:-1, column]) & (cells[1:, PROGRESS] > cells[:-1, PROGRESS])
        return [int(row) + 1 for row in np.flatnonzero(is_hit)]

    def _store_hit_inputs(self, stage: int, hit: TrajectoryNode) -> None:
        config, stored = self._boss_config, self._archive.hit_inputs.setdefault(stage, [])
        stored.append(hit.get_last_inputs(config.max_reused_steps))
        del stored[: -config.max_stored_hits]

    def _add_edges(
        self,
        cells: Ints,
        keys: Ints,
        steady_rows: NDArray[np.intp],
        damage_counts: Ints,
        deaths: NDArray[np.int32],
        is_finished: bool,
    ) -> None:
        graph = self._graph
        changes = np.flatnonzero(np.diff(keys[steady_rows]))
        for start, end in zip(steady_rows[changes].tolist(), steady_rows[changes + 1].tolist(), strict=True):
            stage, origin, target = int(cells[start, STAGE]), int(keys[start]), int(keys[end])
            in_graph = [graph.add_node(int(keys[row]), cells[row].tolist()) for row in (start, end)]
            # A death ends a learner's episode, so no path may contain one.
            if all(in_graph) and deaths[start] == deaths[end] and cells[end, STAGE] >= stage:
                target = target if cells[end, STAGE] == stage else EXIT
                graph.record_edge(
                    stage, origin, target, end - start, damage_counts[end] != damage_counts[start]
                )
        if is_finished and len(steady_rows):
            last = int(steady_rows[-1])
            if graph.add_node(int(keys[last]), cells[last].tolist()):
                graph.record_edge(
                    int(cells[last, STAGE]), int(keys[last]), EXIT, len(keys) - last, has_damage=False
                )


def _count_falls(columns: NDArray[np.integer]) -> Ints:
    """Return, for each row, the number of steps up to it in which some column fell."""
    return np.concatenate([[0], np.cumsum((np.diff(columns, axis=0) < 0).any(axis=1))])


def _find_fatal_jump(
    cells: Ints, steady_rows: NDArray[np.intp], damage_counts: Ints, deaths: NDArray[np.int32]
) -> tuple[int, dict[int, int]]:
    """Return the last steady row before the first death, and by key the first row in each later cell.

    There are no cells without a death, or if other damage came between.
    """
    death_row = int(np.argmax(deaths > deaths[0]))
    earlier_rows = steady_rows[steady_rows < death_row]
    if not len(earlier_rows) or damage_counts[earlier_rows[-1]] != damage_counts[death_row - 1]:
        return 0, {}
    take_off = int(earlier_rows[-1])
    rows = np.arange(take_off + 1, death_row)
    rows = rows[(cells[rows, :ROOM] == cells[take_off, :ROOM]).all(axis=1)]  # an entry stays in one bucket
    keys, first_indices = np.unique(hash_cells(cells[rows]) + _AIRBORNE_KEY_OFFSET, return_index=True)
    return take_off, dict(zip(keys.tolist(), rows[first_indices].tolist(), strict=True))
