"""Loads a cartridge image from a plain, gzip or zip file, and caches it under its SHA-1."""

import gzip
import hashlib
import re
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

import platformdirs

import openmsx_plugin
from pyagent.errors import InputError
from pyagent.files import read_limited, write_atomically

MIN_BYTES = 1024
MAX_BYTES = 16 << 20
_MAX_ZIP_ENTRIES = 1000
_OTHER_MEDIA = {"a disk image": (".dsk", ".di1", ".di2", ".dmk", ".xsa"), "a tape": (".cas", ".wav", ".tsx")}
_ROM_SUFFIXES = (".rom", ".mx1", ".mx2", ".ri")
_SUPPORTED = "Only cartridge images (.rom, .mx1, .mx2) are supported: plain, zipped or gzipped."
_BANK_BYTES = 0x2000
_ZIP_MAGIC, _GZIP_MAGIC = b"PK\x03\x04", b"\x1f\x8b\x08"
_ENCRYPTED_FLAG = 1


@dataclass(frozen=True)
class Rom:
    sha1: str
    image: bytes = field(repr=False)

    def write_copy(self, directory: Path) -> Path:
        """Write the plain image to a temporary `directory`, and return its path."""
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"{self.sha1}.rom"
        path.write_bytes(self.image)
        return path

    def write_to_cache(self) -> Path | None:
        """Return the path of the cached image, writing it if needed, or None if the cache is not writable."""
        path = _get_cache_directory() / f"{self.sha1}.rom"
        try:
            if not _has_sha1(path, self.sha1):
                write_atomically(path, self.image)
        except OSError:
            return None
        return path


def open_rom(path: Path) -> Rom:
    """Load and validate the image in `path`, and add it to the cache if the cache is writable."""
    path = path.expanduser()
    name, image = _read_image(path)
    if problem := _describe_problem(name, image):
        raise InputError(f"{path} {problem}. {_SUPPORTED}")
    rom = Rom(hashlib.sha1(image).hexdigest(), image)
    rom.write_to_cache()
    return rom


def find_rom(sha1: str) -> Path | None:
    """Return the path of the bundled or previously opened ROM with this SHA-1, or None."""
    sha1 = sha1.lower()
    if not re.fullmatch(r"[0-9a-f]{40}", sha1):
        return None
    candidates = (*openmsx_plugin.list_bundled_roms().values(), _get_cache_directory() / f"{sha1}.rom")
    return next((path for path in candidates if _has_sha1(path, sha1)), None)


def _get_cache_directory() -> Path:
    return platformdirs.user_cache_path("openmsx-rl") / "roms"


def _has_sha1(path: Path, sha1: str) -> bool:
    try:
        return hashlib.sha1(read_limited(path, "ROM", MAX_BYTES)).hexdigest() == sha1
    except OSError, InputError:
        return False


def _read_image(path: Path) -> tuple[str, bytes]:
    """Return the image's file name and its bytes. The container is recognised by content, not suffix."""
    if not path.is_file():
        raise InputError(f"ROM not found: {path}")
    try:
        with path.open("rb") as file:
            magic = file.read(len(_ZIP_MAGIC))
        if magic == _ZIP_MAGIC:
            with zipfile.ZipFile(path) as archive:
                return _extract_image(path, archive)
        if magic.startswith(_GZIP_MAGIC):
            with gzip.open(path) as stream:
                return path.name.lower().removesuffix(".gz"), _decompress_limited(path, stream)
        return path.name, read_limited(path, "ROM", MAX_BYTES)
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def _decompress_limited(path: Path, stream: IO[bytes] | gzip.GzipFile) -> bytes:
    image = bytearray()
    while block := stream.read(_BANK_BYTES):
        image += block
        if len(image) > MAX_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
    return bytes(image)


def _describe_problem(name: str, image: bytes) -> str | None:
    for medium, suffixes in _OTHER_MEDIA.items():
        if name.lower().endswith(suffixes):
            return f"is {medium}"
    if not any(image.startswith(b"AB", offset) for offset in range(0, len(image), _BANK_BYTES)):
        return 'is not an MSX cartridge: no bank of it starts with the "AB" header'
    if len(image) < MIN_BYTES:
        return f"is not an MSX cartridge: it has {len(image)} bytes, and expected at least {MIN_BYTES}"
    return None


def _extract_image(path: Path, archive: zipfile.ZipFile) -> tuple[str, bytes]:
    """Return the archive's one cartridge. Entries that cannot be one are not decompressed."""
    entries = [
        entry
        for entry in archive.infolist()
        if not entry.is_dir() and not PurePosixPath(entry.filename).name.startswith(".")
    ]
    if len(entries) > _MAX_ZIP_ENTRIES:
        raise InputError(f"{path} has {len(entries)} files, over the limit of {_MAX_ZIP_ENTRIES}")
    # Without a ROM suffix, the size decides: a cartridge fills whole kilobytes, and a manual rarely does.
    candidates = [entry for entry in entries if entry.filename.lower().endswith(_ROM_SUFFIXES)] or [
        entry for entry in entries if len(entries) == 1 or _has_cartridge_size(entry)
    ]
    if any(entry.flag_bits & _ENCRYPTED_FLAG for entry in candidates):
        raise InputError(f"{path} is a zip file with a password. Unpack it first.")
    # zipfile does not bound the output of the other methods, bzip2 and LZMA.
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in candidates):
        raise InputError(f"{path} uses a compression method other than deflate. Unpack it first.")
    if sum(entry.file_size for entry in candidates) > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
    files = []
    for entry in candidates:
        with archive.open(entry) as stream:
            files.append((entry.filename, _decompress_limited(path, stream)))
    cartridges = [file for file in files if not _describe_problem(*file)]
    if len(cartridges) > 1:
        names = ", ".join(name for name, _ in cartridges)
        raise InputError(f"{path} holds several cartridges ({names}). Unpack the one to run.")
    # With no cartridge, the caller reports what is wrong with the largest candidate.
    return max(cartridges or files, key=lambda file: len(file[1]), default=(path.name, b""))


def _has_cartridge_size(entry: zipfile.ZipInfo) -> bool:
    return 0 < entry.file_size <= MAX_BYTES and entry.file_size % MIN_BYTES == 0
