"""The map stored in a policy file: the goals that the policy has learnt, and the distances to them."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pyagent.emulator.game import Phrase
from pyagent.errors import InputError, format_validation_error
from pyagent.policy import MAX_GOALS, Policy

GOAL_MAP_KEY = "openmsx-rl chart"
type GameState = Mapping[str, int]  # the game's variables, by name


class Goal(NamedTuple):
    """Reached when the cell's `coordinate` equals `value`, or for progress is at least `value`."""

    coordinate: str
    value: int

    def is_reached(self, game_state: GameState) -> bool:
        if self == EXIT:
            return False
        actual = game_state[self.coordinate]
        return actual >= self.value if self.coordinate == "progress" else actual == self.value

    def matches_phrase(self, phrase: Phrase) -> bool:
        return phrase.coordinate == self.coordinate and phrase.value in (None, self.value)

    def format_phrase(self, phrases: tuple[Phrase, ...]) -> str:
        texts = (
            phrase.text.replace("#", str(self.value)) for phrase in phrases if self.matches_phrase(phrase)
        )
        return next(texts, "play on" if self == EXIT else f"{self.coordinate} {self.value}")


EXIT = Goal("exit", 0)


class GoalDistances(BaseModel):
    """The shortest paths to one goal. Each list has an entry for every cell of the stage."""

    model_config = ConfigDict(frozen=True)

    goal: Goal
    number: int = Field(ge=0, lt=MAX_GOALS)  # the policy's input; every stage's exit is 0
    distances: list[int]  # path cost, or -1 where no path is known
    rooms: list[int]  # room changes on the path
    arrivals: list[int]  # the cell in which the path ends, or -1 for the exit


class StageGoalMap(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    cells: list[tuple[int, ...]]
    goal_distances: list[GoalDistances] = Field(validation_alias="ways", serialization_alias="ways")

    @model_validator(mode="after")
    def _validate_distances(self) -> Self:
        for target in self.goal_distances:
            sizes = {len(target.distances), len(target.rooms), len(target.arrivals)}
            if sizes != {len(self.cells)} or not all(
                -1 <= cell < len(self.cells) for cell in target.arrivals
            ):
                raise ValueError(
                    f"the distance table of {target.goal} does not fit the stage's {len(self.cells)} cells"
                )
        return self

    @cached_property
    def cell_indices(self) -> dict[tuple[int, ...], int]:
        return {cell: index for index, cell in enumerate(self.cells)}

    def get_distances(self, goal: Goal) -> GoalDistances | None:
        return next((target for target in self.goal_distances if target.goal == goal), None)


class GoalMap(BaseModel):
    model_config = ConfigDict(frozen=True)

    units: dict[str, int]  # a cell's coordinates are these variables, phrase divided by its unit
    stages: dict[int, StageGoalMap] = {}

    @classmethod
    def from_policy(cls, policy: Policy, columns: tuple[str, ...]) -> Self:
        """Load the policy's map, and check that the game's `columns` have its variables."""
        if not has_goal_map(policy):
            raise InputError("this policy takes no instructions. `msxrl train --goals` makes one that does.")
        try:
            goal_map = cls.model_validate_json(policy.properties[GOAL_MAP_KEY])
        except ValidationError as error:
            raise InputError(f"the policy's goal map is damaged: {format_validation_error(error)}") from error
        goals = {target.goal for stage in goal_map.stages.values() for target in stage.goal_distances} - {
            EXIT
        }
        if missing := {*goal_map.units, *(goal.coordinate for goal in goals)} - set(columns):
            raise InputError(
                f"the policy's goal map needs the variable {min(missing)}, which the game file lacks"
            )
        return goal_map

    def find_cell(self, game_state: GameState) -> int | None:
        """Return the index of the player's cell in the stage's map, or None if unsteady or off the map."""
        if not game_state["steady"] or game_state["stage"] not in self.stages:
            return None
        cell = tuple(game_state[name] // max(unit, 1) for name, unit in self.units.items())
        return self.stages[game_state["stage"]].cell_indices.get(cell)


def has_goal_map(policy: Policy) -> bool:
    """Plain PPO keeps the goal input of the policy that it starts from, but not its goal map."""
    return policy.takes_goals and GOAL_MAP_KEY in policy.properties
