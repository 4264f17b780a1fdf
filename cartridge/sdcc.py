"""Compiles and links a cartridge with SDCC."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cartridge.grids import BuildError

ROM_START, RAM_START = 0x4000, 0xC000


def compile_rom(
    sources: Sequence[Path], generated: dict[str, str], size: int, macros: dict[str, int]
) -> bytes:
    """Return a ROM of `size` bytes, built from `start.s` and the C files in `sources` and `generated`.

    A file in a later directory of `sources` replaces an earlier one with the same name.
    """
    if shutil.which("sdcc") is None:
        raise BuildError("sdcc is not on the PATH. Install SDCC 4.2.0, or use the committed ROMs.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        build_directory = Path(temporary_directory)
        for path in (path for source in sources for path in source.glob("*.[chs]")):
            shutil.copyfile(path, build_directory / path.name)
        for name, text in generated.items():
            (build_directory / name).write_text(text, encoding="ascii")
        units = sorted(path.stem for path in build_directory.glob("*.c"))
        _run_tool(build_directory, "sdasz80", "-o", "start.rel", "start.s")
        options = ["--Werror", *(f"-D{name}={value}" for name, value in macros.items())]
        with ThreadPoolExecutor(2) as pool:
            list(
                pool.map(
                    lambda unit: _run_tool(build_directory, "sdcc", "-mz80", *options, "-c", f"{unit}.c"),
                    units,
                )
            )
        link_options = ["--no-std-crt0", "--code-loc", hex(ROM_START), "--data-loc", hex(RAM_START)]
        _run_tool(
            build_directory,
            "sdcc",
            "-mz80",
            *link_options,
            "-o",
            "rom.ihx",
            "start.rel",
            *(f"{unit}.rel" for unit in units),
        )
        return _convert_intel_hex((build_directory / "rom.ihx").read_text(encoding="ascii"), size)


def _run_tool(build_directory: Path, *command: str) -> None:
    result = subprocess.run(command, cwd=build_directory, capture_output=True, text=True, check=False)
    if result.returncode:
        raise BuildError(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")


def _convert_intel_hex(intel_hex: str, size: int) -> bytes:
    records = [bytes.fromhex(line[1:]) for line in intel_hex.split()]
    chunks = [(int.from_bytes(record[1:3]) - ROM_START, record[4:-1]) for record in records if record[3] == 0]
    required_size = max(offset + len(data) for offset, data in chunks)
    if required_size > size:
        raise BuildError(f"the cartridge needs {required_size} bytes, but its ROM size is {size}")
    rom = bytearray(b"\xff" * size)
    for offset, data in chunks:
        rom[offset : offset + len(data)] = data
    return bytes(rom)
