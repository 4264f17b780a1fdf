"""Build the bundled cartridges: `python -m cartridge.build`."""

import argparse
import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cartridge.assets import generate_catch_assets, generate_engine_assets
from cartridge.grids import BuildError
from cartridge.sdcc import compile_rom
from cartridge.stages import CRYPT_RULES, KEEP_RULES, MapRules

PACKAGE_DIRECTORY = Path(__file__).parent
GAMES_DIRECTORY = PACKAGE_DIRECTORY.parent / "openmsx_plugin" / "games"


@dataclass(frozen=True)
class Cartridge:
    source: Path
    rom: Path
    size: int  # bytes
    rules: MapRules | None = None  # None for a game without stage maps
    engine: Path | None = None  # another cartridge's source directory, which `source` extends

    def build_rom(self, source: Path | None = None, first_stage: int = 0) -> bytes:
        """Return the ROM image, built from the directory `source` or else from the bundled sources."""
        last_stage = self.rules.stage_count - 1 if self.rules else 0
        if not 0 <= first_stage <= last_stage:
            raise BuildError(f"--first-stage {first_stage} is outside the range 0 to {last_stage}")
        sources = [path for path in (self.engine, source or self.source) if path]
        generated = (
            generate_engine_assets(sources, self.rules) if self.rules else generate_catch_assets(sources[-1])
        )
        macros = {self.source.name.upper(): 1, "FIRST_STAGE": first_stage}
        return compile_rom(sources, generated, self.size, macros)


CARTRIDGES = {
    "keep": Cartridge(PACKAGE_DIRECTORY / "keep", GAMES_DIRECTORY / "keep.rom", 0x8000, KEEP_RULES),
    "crypt": Cartridge(
        PACKAGE_DIRECTORY / "crypt",
        GAMES_DIRECTORY / "crypt.rom",
        0x8000,
        CRYPT_RULES,
        engine=PACKAGE_DIRECTORY / "keep",
    ),
    "catch": Cartridge(PACKAGE_DIRECTORY / "catch", PACKAGE_DIRECTORY / "catch" / "catch.rom", 0x4000),
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m cartridge.build", description="Build the cartridges.")
    parser.add_argument("name", nargs="?", choices=list(CARTRIDGES), help="build only this cartridge")
    parser.add_argument(
        "--source", type=Path, help="a copy of the cartridge's source directory to build from"
    )
    parser.add_argument("--output", type=Path, help="where to write the ROM, instead of over the bundled one")
    parser.add_argument("--first-stage", type=int, default=0, help="the stage in which a new game starts")
    options = parser.parse_args(arguments)
    if options.output and not options.name:
        parser.error("--output needs the name of a cartridge")
    for flag, value in [("--source", options.source), ("--first-stage", options.first_stage)]:
        if value and not options.output:
            parser.error(f"{flag} needs --output, so that the bundled ROM is not overwritten")
    for name in [options.name] if options.name else CARTRIDGES:
        output = options.output or CARTRIDGES[name].rom
        try:
            rom = CARTRIDGES[name].build_rom(options.source, options.first_stage)
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(rom)
        except (BuildError, OSError) as error:
            sys.exit(f"error: {error}")
        print(f"{output}: {len(rom)} bytes, SHA-1 {hashlib.sha1(rom).hexdigest()}")


if __name__ == "__main__":
    main()
