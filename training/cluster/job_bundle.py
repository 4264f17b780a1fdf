"""The files and versions that are sent to each node, so that it needs none of the user's files."""

import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from pyagent.emulator.client import Emulator, Setup, open_setup_rom
from pyagent.errors import MsxError


class JobBundle(NamedTuple):
    rom: bytes
    game_name: str
    game_file: bytes
    machine: str
    program: Path | None
    openmsx_version: str
    package_version: str
    symbol_file: tuple[str, bytes] | None = None  # its name and content

    @classmethod
    def from_emulator(cls, setup: Setup, emulator: Emulator) -> Self:
        """`emulator` was launched with `setup`."""
        symbol_name = emulator.game.symbol_file
        return cls(
            rom=open_setup_rom(setup).image,
            game_name=emulator.game.name,
            game_file=emulator.game_file.read_bytes(),
            machine=emulator.machine,
            program=setup.openmsx,
            openmsx_version=emulator.version,
            package_version=version("openmsx-rl"),
            symbol_file=(symbol_name, emulator.game_file.with_name(symbol_name).read_bytes())
            if symbol_name
            else None,
        )

    def unpack_files(self, directory: Path) -> Setup:
        """Write the files to `directory`. A node with no program at the path of --openmsx uses its own."""
        rom_path, game_path = directory / "cartridge.rom", directory / f"{self.game_name}.tcl"
        rom_path.write_bytes(self.rom)
        game_path.write_bytes(self.game_file)
        if self.symbol_file:
            symbol_name, content = self.symbol_file
            (directory / symbol_name).write_bytes(content)
        has_program = self.program and shutil.which(str(self.program.expanduser()))
        program = self.program if has_program else None
        return Setup(rom=rom_path, game=str(game_path), machine=self.machine, openmsx=program)

    def check_node(self) -> None:
        """Raise MsxError unless this node starts the game, with the sender's versions."""
        if (node_version := version("openmsx-rl")) != self.package_version:
            raise MsxError(f"it has openmsx-rl {node_version}, and this machine has {self.package_version}")
        with (
            create_job_directory() as directory,
            Emulator.launch(self.unpack_files(Path(directory))) as emulator,
        ):
            if emulator.version != self.openmsx_version:
                raise MsxError(f"it has {emulator.version}, and this machine has {self.openmsx_version}")


def create_job_directory() -> TemporaryDirectory[str]:
    """Job files stay out of the cache directory, which may be unwritable or be cleared during a run."""
    return TemporaryDirectory(prefix="openmsx-rl-job-", ignore_cleanup_errors=True)
