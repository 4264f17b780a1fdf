"""Kernels that build colour lookup tables (LUTs) from the palette and the backdrop."""

from pyagent.video.kernels.runtime import PACKED_LUT, PALETTE_LUT, RESOLVED_LUT, Bytes, Plan, kernel
from pyagent.video.layout import MODE, MSX1, PARAMETERS, TRANSPARENT
from pyagent.video.vdp import LEVELS, REGISTER_COUNT, SCREEN8_PALETTE, TMS_PALETTE, Mode

_SCREEN5, _SCREEN6 = int(Mode.SCREEN5), int(Mode.SCREEN6)
_SCREEN7, _SCREEN8 = int(Mode.SCREEN7), int(Mode.SCREEN8)


@kernel
def load_palette(video: Bytes, plan: Plan, palette: Bytes) -> int:
    """Fill in the red, green and blue of each colour, and return how many there are."""
    if plan[PARAMETERS, MODE] == _SCREEN8:
        for colour in range(256):
            for channel in range(3):
                palette[3 * colour + channel] = SCREEN8_PALETTE[colour, channel]
        return 256
    for colour in range(16):
        if plan[PARAMETERS, MSX1]:
            for channel in range(3):
                palette[3 * colour + channel] = TMS_PALETTE[colour, channel]
        else:
            red_blue = video[REGISTER_COUNT + 2 * colour]
            palette[3 * colour] = LEVELS[red_blue >> 4 & 7]
            palette[3 * colour + 1] = LEVELS[video[REGISTER_COUNT + 2 * colour + 1] & 7]
            palette[3 * colour + 2] = LEVELS[red_blue & 7]
    return 16


@kernel
def split_colour(plan: Plan, colour: int) -> tuple[int, int]:
    """Return the colours on even and odd pixels, for a backdrop or sprite. They differ in SCREEN 6."""
    if plan[PARAMETERS, MODE] == _SCREEN6:
        return colour >> 2 & 3, colour & 3
    if plan[PARAMETERS, MODE] == _SCREEN8:
        return colour, colour
    return colour & 15, colour & 15


@kernel
def build_resolved_luts(video: Bytes, plan: Plan, work: Bytes) -> None:
    """Fill the resolved LUT, in which colour 0 is the backdrop, and the packed LUT of bitmap bytes."""
    palette_lut, resolved_lut, packed = work[PALETTE_LUT], work[RESOLVED_LUT], work[PACKED_LUT]
    mode = plan[PARAMETERS, MODE]
    even, odd = split_colour(plan, video[7] * plan[PARAMETERS, TRANSPARENT])
    for colour in range(16):
        resolved_lut[colour] = palette_lut[colour if colour else even]
    if mode == _SCREEN6:
        for byte in range(256):
            for x in range(4):
                colour = byte >> 6 - 2 * x & 3
                packed[4 * byte + x] = palette_lut[odd] if x & 1 and colour == 0 else resolved_lut[colour]
    elif mode in (_SCREEN5, _SCREEN7):
        for left in range(16):
            for right in range(16):
                packed[32 * left + 2 * right] = resolved_lut[left]
                packed[32 * left + 2 * right + 1] = resolved_lut[right]
