"""The settings of a run, and their TOML form. The docstring under each field is its line of `--help`."""

import math
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from pyagent.emulator.client import Setup
from pyagent.envs.config import EnvConfig
from pyagent.errors import InputError, format_validation_error
from pyagent.files import read_limited
from pyagent.policy import MAX_MEMORY
from training.config.base import Count, Positive, Section
from training.config.curriculum import CurriculumConfig
from training.config.learning import DistillationConfig, PpoConfig, TeacherConfig
from training.config.schedule import ScheduleConfig, ValidationConfig
from training.config.search import SearchConfig

DEFAULT_MINUTES = 20
_PATH_FIELDS = ("rom", "init", "transfer", "run", "game")  # `game` is a name or a path
_MAX_FILE_BYTES = 1 << 20


class ExploreSettings(Section):
    """What `msxrl explore` uses of the settings."""

    rom: Path | None = None
    """A cartridge image, plain or zipped. The default is Keep, the bundled game."""
    run: Path | None = None
    """The run directory; naming the same one resumes. The default is a new one under runs/."""
    minutes: Positive | None = None
    """Wall time of this invocation. The default is 20, or no limit with --steps."""
    steps: PositiveInt | None = None
    """Env steps of this invocation. With it, the seed, settings and --workers fix the result."""
    seed: NonNegativeInt = 0
    """Seeds the weights, the search and the episodes."""
    game: str | None = None
    """A game's name or a game file, when the ROM's hash does not identify it."""
    machine: str | None = None
    """Any MSX that your openMSX can run. The default is the game file's."""
    openmsx: Path | None = None
    """The openMSX program, when it is not on the PATH."""
    workers: Count | None = None
    """Worker processes. The default is the number of cores, or of the cluster's CPUs."""
    ray: Annotated[str, Field(min_length=1)] | None = None
    """The address of a Ray cluster for the workers: HOST:PORT, or auto."""
    search: SearchConfig = SearchConfig()

    @property
    def setup(self) -> Setup:
        return Setup(rom=self.rom, game=self.game, machine=self.machine, openmsx=self.openmsx)

    @property
    def max_seconds(self) -> float:
        return 60 * (self.minutes or (math.inf if self.steps else DEFAULT_MINUTES))


class Settings(ExploreSettings):
    init: Path | None = None
    """A policy to start from, with every weight."""
    transfer: Path | None = None
    """A run of another game with the same actions. A new run starts from its policy and its teacher."""
    method: Literal["auto", "ppo"] = "auto"
    """auto explores, teaches and distils where the player's position is known; ppo is plain pixel PPO."""
    stage: int | None = None
    """Train on this stage alone, with --method ppo."""
    last_stage: int | None = None
    """Go no further than this stage, and spend the budget on the stages up to it."""
    goals: bool = False
    """Also learn to follow instructions: the game file's phrases."""
    rewards: dict[str, float] = {}  # noqa: RUF012 (pydantic copies it)
    """Weights that replace the game file's, as in: --rewards key 10 death -2"""
    terminal_on_life_loss: bool = False
    """End each episode of PPO at the first death."""
    encoder: Literal["small", "nature", "patch"] = "small"
    """The CNN: small (16-32-32 channels), nature (32-64-64), or patch (16-32, in disjoint windows)."""
    memory: Annotated[int, Field(ge=0, le=MAX_MEMORY)] = 128
    """The LSTM's hidden size; 0 leaves the LSTM out."""
    envs: Count | None = None
    """Emulators in total. The default is four to eight for each worker, and sixteen at least."""
    max_lag: Annotated[int, Field(ge=0, le=8)] = 1
    """Updates by which the policy that collected a rollout may be out of date."""
    ppo: PpoConfig = PpoConfig()
    curriculum: CurriculumConfig = CurriculumConfig()
    teacher: TeacherConfig = TeacherConfig()
    distillation: DistillationConfig = DistillationConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    validation: ValidationConfig = ValidationConfig()

    def check_method_options(self) -> None:
        if self.init and self.transfer:
            raise InputError("--init and --transfer both give the first weights; expected one of them")
        if self.stage is not None and self.method != "ppo":
            raise InputError("--stage is for --method ppo; the default method chooses its own stages")
        if (self.goals or self.last_stage is not None) and self.method == "ppo":
            raise InputError("--goals and --last-stage are for the default method, and not for --method ppo")

    def build_env_config(self, **overrides: Any) -> EnvConfig:
        options = {"rewards": self.rewards, "terminal_on_life_loss": self.terminal_on_life_loss}
        return EnvConfig.from_setup(self.setup, **options | overrides)

    def merge(self, overrides: dict[str, Any], source: object) -> Self:
        """Returns these settings with the nested `overrides` on top. An error names `source`."""
        try:
            return self.model_validate(_merge_tables(self.model_dump(), overrides))
        except ValidationError as error:
            raise InputError(
                f"{source}: {format_validation_error(error)}. `msxrl train --help-all` lists the settings."
            ) from error

    def merge_toml_file(self, path: Path) -> Self:
        """Returns these settings with a TOML file's on top. Paths in the file are relative to it."""
        path = path.expanduser()
        try:
            table = tomllib.loads(read_limited(path, "settings file", _MAX_FILE_BYTES).decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not a TOML file in UTF-8: {error}") from error
        for name in _PATH_FIELDS:
            if isinstance(table.get(name), str):
                resolved = path.parent / Path(table[name]).expanduser()
                table[name] = str(resolved) if name != "game" or resolved.is_file() else table[name]
        return self.merge(table, path)

    def to_toml(self) -> str:
        """Paths are made absolute, so that the file holds from any working directory."""
        table = self.model_dump(mode="json", exclude_none=True, exclude={"run", "ray", "transfer"})
        for name in _PATH_FIELDS:
            if name in table and (path := Path(table[name]).expanduser()).is_file():
                table[name] = str(path.resolve())
        return tomli_w.dumps(table)


def _merge_tables(base: Any, overrides: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(overrides, dict)):
        return overrides
    return base | {name: _merge_tables(base.get(name), value) for name, value in overrides.items()}
