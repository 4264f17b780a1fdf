"""The `game` object of the plugin's hello. Field names are those of docs/protocol.md."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Action(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    keys: str  # the keyboard matrix, 11 bytes in hexadecimal


class Phrase(BaseModel):
    """An instruction's text, and the goal that it maps to."""

    model_config = ConfigDict(frozen=True)

    text: str
    coordinate: str  # of a cell, or "exit"
    value: int | None  # None if the value is the number that matches "#" in `text`


class Game(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    title: str
    author: str = ""
    license: str = ""
    homepage: str = ""
    roms: tuple[str, ...]
    symbol_file: str = ""  # its name, in the game file's directory
    random_start: bool = False  # whether the seed varies the inputs on the title screens
    max_start_frames: int = 7200  # a start that took this many frames has timed out
    stages: tuple[int, int]  # the first and the last
    columns: tuple[str, ...]  # the values in each step's record
    variables: tuple[str, ...]  # the columns that the game file declares
    signals: tuple[str, ...]  # the raw memory values in each response
    weights: dict[str, float]  # reward components, in the order of the record
    reasons: tuple[str, ...]  # by the code in the record; 0 is none
    actions: tuple[Action, ...]
    all_actions: tuple[Action, ...]  # `actions`, then every other direction and button
    place: tuple[str, ...]  # the columns that extend an archive cell's key
    resources: tuple[str, ...]  # the columns that rank the states of one cell
    inventory: tuple[str, ...] = ()
    phrases: tuple[Phrase, ...] = ()
    # A stage's number, or "goal" -> x, y, width, height and CRC-32 of the RGB pixels that are then on screen.
    shows: dict[str, tuple[int, int, int, int, int]]
    scroll: tuple[str, ...] = ()  # the columns with the x and y in the room of `scroll_box`, if it scrolls
    scroll_box: tuple[int, int, int, int] = (0, 0, 256, 212)  # left, top, width and height in a frame
    rooms: Literal["memory", "picture"]
    capture: Literal["memory", "renderer"]
    sprites: Literal["bright", "plain"]
    observation_version: int = 1  # the default for envs and new policies

    @property
    def has_position(self) -> bool:
        """Whether the game file declares the player's position."""
        return "x" in self.variables

    @property
    def has_score(self) -> bool:
        return "score" in self.variables

    @property
    def info_columns(self) -> dict[str, int]:
        """The column index of each variable in `info`."""
        names = (*self.variables, "doors", "deaths", "progress", "playing")
        return {name: self.columns.index(name) for name in names}

    def count_cleared_stages(self, stage: int, finished: bool) -> int:
        """Return the number of stages before `stage`, plus one if the game is `finished`."""
        return stage - self.stages[0] + finished
