"""The text format shared by maps and art: named character grids, arranged side by side in bands."""

from dataclasses import dataclass
from pathlib import Path


class BuildError(Exception):
    """A source file is malformed, or the compiler failed."""


@dataclass(frozen=True)
class Grid:
    """One room or image, with its location in the source file."""

    name: str
    rows: tuple[str, ...]
    path: Path
    first_line: int

    def make_error(self, message: str, row: int = 0) -> BuildError:
        return BuildError(f"{self.path}:{self.first_line + row}: {self.name}: {message}")

    def require_characters(self, allowed: str) -> None:
        for y, row in enumerate(self.rows):
            for character in row:
                if character not in allowed:
                    raise self.make_error(f"unknown character {character!r}, expected one of {allowed}", y)


@dataclass(frozen=True)
class GridFile:
    """A file's `name: value` settings, and its bands from top to bottom."""

    settings: dict[str, str]
    bands: list[list[Grid]]

    @property
    def grids(self) -> list[Grid]:
        return [grid for band in self.bands for grid in band]


def read_grid_file(path: Path, width: int, height: int) -> GridFile:
    """Parse a file of bands: a line of names, then `height` lines with `width` characters for each name.

    Blank lines separate bands, and lines that begin with a semicolon are comments.
    """
    if not path.is_file():
        raise BuildError(f"{path}: no such file")
    grid_file = GridFile({}, [])
    band_lines: list[tuple[int, list[str]]] = []
    for line_number, line in enumerate([*path.read_text(encoding="utf-8-sig").splitlines(), ""], start=1):
        if line.startswith(";"):
            continue
        if ": " in line and not band_lines:
            name, value = line.split(": ", 1)
            grid_file.settings[name] = value.strip()
        elif line.strip():
            band_lines.append((line_number, line.split()))
        elif band_lines:
            grid_file.bands.append(_split_band(path, band_lines, width, height))
            band_lines = []
    return grid_file


def _split_band(path: Path, lines: list[tuple[int, list[str]]], width: int, height: int) -> list[Grid]:
    (header_line, names), *rows = lines
    if len(rows) != height:
        raise BuildError(f"{path}:{header_line}: expected {height} rows under these names, found {len(rows)}")
    for line_number, fields in rows:
        if len(fields) != len(names):
            raise BuildError(
                f"{path}:{line_number}: expected {len(names)} grids side by side, found {len(fields)}"
            )
        for name, field in zip(names, fields, strict=True):
            if len(field) != width:
                raise BuildError(
                    f"{path}:{line_number}: {name}: expected {width} columns, found {len(field)}"
                )
    return [
        Grid(name, tuple(fields[column] for _, fields in rows), path, header_line + 1)
        for column, name in enumerate(names)
    ]
