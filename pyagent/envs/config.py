"""The keyword arguments of the environments."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pyagent.emulator.client import Setup
from pyagent.emulator.game import Game
from pyagent.errors import InputError, format_validation_error
from pyagent.video.grid import OBSERVATION_VERSIONS, FrameFormat

DEFAULT_FRAMESKIP = 4


class EnvConfig(BaseModel):
    """docs/environment.md describes each field."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    rom: Path | None = None
    game: str | Path | None = None
    machine: str | None = None
    openmsx: Path | None = None
    expected_game: str | None = None  # the game that the env's id names; `game` overrides it
    frameskip: Annotated[int, Field(ge=1, le=250)] = DEFAULT_FRAMESKIP
    repeat_action_probability: Annotated[float, Field(ge=0, le=1)] = 0.25
    obs_type: Literal["grayscale", "rgb", "ram", "none"] = "grayscale"
    observation_version: int | None = None
    screen_size: int | tuple[int, int] | None = None
    crop: tuple[int, int, int, int] | None = None
    frame_stack: Annotated[int, Field(ge=1, le=64)] | None = 4
    full_action_space: bool = False
    render_mode: Literal["rgb_array"] | None = None
    stage: int | None = None
    route: Path | None = None
    state: str | Path | None = None
    terminal_on_life_loss: bool = False
    max_steps: Annotated[int, Field(ge=0, lt=2**31)] = 27_000
    stuck_steps: Annotated[int, Field(ge=0, lt=2**31)] = 1_000
    noop_max: Annotated[int, Field(ge=0, le=250)] = 30
    random_start: bool = True
    rewards: dict[str, float] = {}

    @classmethod
    def parse(cls, arguments: dict[str, Any]) -> Self:
        if unknown := set(arguments) - set(cls.model_fields):
            known = ", ".join(name for name in cls.model_fields if name != "expected_game")
            raise InputError(f"unknown keyword {min(unknown)!r}; expected one of: {known}")
        try:
            return cls(**arguments)
        except ValidationError as error:
            raise InputError(format_validation_error(error)) from None

    @classmethod
    def from_setup(cls, setup: Setup, **arguments: Any) -> Self:
        return cls.parse({**vars(setup), **arguments})

    @model_validator(mode="after")
    def _check_frame_format(self) -> Self:
        self.get_frame_format(default_version=1)
        if self.obs_type in ("ram", "none") and (self.screen_size is not None or self.crop):
            raise ValueError(f"screen_size and crop need frames, and obs_type is {self.obs_type!r}")
        return self

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        if self.state is not None and self.stage is not None:
            raise ValueError("state and stage both choose the start; expected one of them")
        return self

    def get_frame_format(self, default_version: int) -> FrameFormat:
        """A size or a crop selects the latest version, unless `observation_version` is set."""
        size = (self.screen_size,) * 2 if isinstance(self.screen_size, int) else self.screen_size
        if (version := self.observation_version) is None:
            version = OBSERVATION_VERSIONS[-1] if size or self.crop else default_version
        return FrameFormat(version, size, self.crop)

    def uses_random_start(self, game: Game) -> bool:
        """Whether each seed boots `game` differently. A later stage starts where its one route enters it."""
        starts_at_boot = self.state is None and self.stage in (None, game.stages[0])
        return self.random_start and game.random_start and starts_at_boot

    @property
    def setup(self) -> Setup:
        values = {field.name: getattr(self, field.name) for field in fields(Setup)}
        values["game"] = str(self.game or self.expected_game or "") or None
        return Setup(**values)
