"""The video chips: their variants, their colours, and the display that their registers select."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

REGISTER_COUNT = 28
PALETTE_BYTES = 32
MSX1_VRAM_BYTES = 0x4000

# The V9938's three-bit levels, on a linear scale.
LEVELS = (np.arange(8) * 255 // 7).astype(np.uint8)

# ITU-R BT.601 weights of red, green and blue, in 256ths.
LUMA_WEIGHTS = (77, 150, 29)

# The fixed palette of a TMS99x8, as openMSX shows it at gamma 1.
TMS_PALETTE = np.array(
    [
        (0, 4, 0),
        (0, 4, 0),
        (52, 192, 64),
        (107, 214, 116),
        (83, 88, 221),
        (122, 122, 237),
        (184, 97, 72),
        (90, 226, 234),
        (218, 104, 81),
        (254, 139, 116),
        (200, 200, 84),
        (218, 213, 126),
        (48, 169, 56),
        (180, 104, 175),
        (198, 208, 197),
        (249, 255, 248),
    ],
    dtype=np.uint8,
)

# A SCREEN 8 pixel is GGGRRRBB.
SCREEN8_PALETTE = LEVELS[[(byte >> 2 & 7, byte >> 5, (0, 2, 4, 7)[byte & 3]) for byte in range(256)]]

# SCREEN 8 has 16 fixed sprite colours, given here as pixels of that mode.
SCREEN8_SPRITE_COLOURS = np.frombuffer(
    bytes.fromhex("00 01 0c 0d 60 61 6c 6d 9d 03 1c 1f e0 e3 fc ff"), dtype=np.uint8
)


class Mode(IntEnum):
    """Display modes. The value holds the mode bits M5 M4 M3 M2 M1."""

    SCREEN1 = 0b00000
    TEXT40 = 0b00001
    SCREEN3 = 0b00010
    SCREEN2 = 0b00100
    SCREEN4 = 0b01000
    TEXT80 = 0b01001
    SCREEN5 = 0b01100
    SCREEN6 = 0b10000
    SCREEN7 = 0b10100
    SCREEN8 = 0b11100
    UNDEFINED = 0b11111


_MODES = {int(mode): mode for mode in Mode}
# The bits that a TMS99x8 has in its eight registers.
_TMS_BITS = bytes.fromhex("03 fb 0f ff 07 7f 07 ff").ljust(REGISTER_COUNT, b"\0")


@dataclass(frozen=True)
class Chip:
    """A VDP as one release of openMSX emulates it."""

    name: str  # as in openMSX's machine configurations
    vram_bytes: int
    openmsx_release: int = 18

    @property
    def msx1(self) -> bool:
        """Whether it has eight registers and a fixed palette."""
        return self.name not in ("V9938", "V9958")

    @property
    def mirrors_screen2_banks(self) -> bool:
        """Whether registers 3 and 4 can make the three thirds of SCREEN 2 share their tables."""
        return not self.name.startswith("T6950")

    @property
    def mirrors_patterns_with_colours(self) -> bool:
        """Whether the low five bits of register 3 also mask the pattern table in SCREEN 2."""
        return self.name.startswith(("TMS99", "YM2220"))

    @property
    def text_margin(self) -> int:
        """Pixels of backdrop to the left of the 240 that a text mode fills."""
        return 6 if self.msx1 and self.openmsx_release >= 21 else 9


TMS99X8A = Chip("TMS99X8A", MSX1_VRAM_BYTES)
V9938 = Chip("V9938", 0x20000)


@dataclass(frozen=True)
class Display:
    """The display that one set of register values selects."""

    registers: bytes
    chip: Chip
    mode: Mode

    @classmethod
    def from_registers(cls, registers: bytes, chip: Chip = V9938) -> Self:
        if len(registers) < REGISTER_COUNT:
            raise ValueError(f"expected {REGISTER_COUNT} VDP registers, got {len(registers)}")
        r = bytes(registers[:REGISTER_COUNT])
        if chip.msx1:
            r = bytes(value & bits for value, bits in zip(r, _TMS_BITS, strict=True))
        bits = (r[0] & 0x0E) << 1 | (r[1] & 0x08) >> 2 | (r[1] & 0x10) >> 4
        return cls(r, chip, _MODES.get(bits, Mode.UNDEFINED))

    @property
    def lines(self) -> int:
        return 212 if self.registers[9] & 0x80 else 192

    @property
    def width(self) -> int:
        return 512 if self.mode in (Mode.TEXT80, Mode.SCREEN6, Mode.SCREEN7) else 256

    @property
    def blank(self) -> bool:
        """Whether only the backdrop shows."""
        return not self.registers[1] & 0x40 or self.mode is Mode.UNDEFINED

    @property
    def text(self) -> bool:
        return self.mode in (Mode.TEXT40, Mode.TEXT80)

    @property
    def bitmap(self) -> bool:
        return self.mode in (Mode.SCREEN5, Mode.SCREEN6, Mode.SCREEN7, Mode.SCREEN8)

    @property
    def planar(self) -> bool:
        """Whether even addresses lie in the first 64 KB of physical memory, and odd ones in the second."""
        return self.mode in (Mode.SCREEN7, Mode.SCREEN8)

    @property
    def sprite_mode(self) -> int:
        """1 or 2, or 0 when no sprites show."""
        if self.blank or self.text or self.registers[8] & 0x02:
            return 0
        return 2 if self.bitmap or self.mode is Mode.SCREEN4 else 1

    @property
    def scroll(self) -> int:
        return self.registers[23]

    @property
    def blink_held(self) -> bool:
        """Whether blinking is fixed in its "on" phase. The phase of a running blink is in no register."""
        return self.registers[13] >= 0x10 and not self.registers[13] & 0x0F

    @property
    def address_mask(self) -> int:
        """The address bits that the chip drives. The result can still lie beyond the installed memory."""
        if self.chip.msx1:
            return 0x3FFF
        return (self.chip.vram_bytes - 1 | 0x10000) & 0x1FFFF if self.registers[8] & 0x08 else 0x7FFF

    @property
    def background_transparent(self) -> bool:
        """Whether colour 0 of the background shows the backdrop."""
        ignores_tp_bit = self.chip.openmsx_release >= 22 and (self.text or self.mode is Mode.SCREEN3)
        return ignores_tp_bit or self.sprites_transparent

    @property
    def sprites_transparent(self) -> bool:
        return not self.registers[8] & 0x20
