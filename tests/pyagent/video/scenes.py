"""Seeded random settings and memory of the VDP."""

from dataclasses import dataclass, replace

import numpy as np

from pyagent.video.camera import Camera
from pyagent.video.vdp import TMS99X8A, V9938, Chip, Mode

MSX1_MODES = (Mode.TEXT40, Mode.SCREEN1, Mode.SCREEN2, Mode.SCREEN3)
MSX2_MODES = tuple(mode for mode in Mode if mode is not Mode.UNDEFINED)


@dataclass(frozen=True)
class Scene:
    registers: bytes
    palette: bytes
    memory: bytes  # physical
    chip: Chip = V9938

    def pack_video(self, camera):
        """Return the message that the plugin would send."""
        reads = (self.memory[at : at + length] for at, length in camera.ranges(self.registers))
        return self.registers + self.palette + b"".join(reads)

    def render(self, view):
        camera = Camera(view, chip=self.chip)
        out = np.empty(camera.shape, dtype=np.uint8)
        camera.picture(self.pack_video(camera), out)
        return out

    def with_register(self, number, value):
        registers = bytearray(self.registers)
        registers[number] = value
        return replace(self, registers=bytes(registers))


def make_random_scene(mode, seed, msx1=False):
    """Random memory, palette and registers. The seed's low bits walk through the sprite sizes and TP."""
    rng = np.random.default_rng([seed, mode, msx1])
    r = bytearray(28)
    r[0] = mode >> 1 & 0x0E
    r[1] = 0xC0 | (mode & 1) << 4 | (mode & 2) << 2 | seed & 3
    r[2:8] = rng.bytes(6)
    if rng.random() < 0.5:  # no mirrors, as in most games
        r[2], r[3], r[4], r[5] = r[2] | 0x1F, r[3] | 0x7F, r[4] | 3, r[5] | 7
    if not msx1:
        large_memory = rng.random() < 0.85 or mode in (Mode.SCREEN7, Mode.SCREEN8)
        r[8] = 0x08 * large_memory | 0x20 * (seed >> 2 & 1) | 0x02 * (rng.random() < 0.1)
        r[9] = rng.integers(256) & 0x82
        r[10], r[11], r[12] = rng.integers(8), rng.integers(4), rng.integers(256)
        r[13] = rng.choice([0x00, 0x00, 0x03, 0x10])
        r[23] = rng.integers(256) * (rng.random() < 0.7)
    memory = rng.integers(0, 256, 0x4000 if msx1 else 0x20000, dtype=np.uint8)
    if seed % 3:
        _crowd_sprites(memory, r, mode, rng)
    if not msx1 and not r[8] & 0x08:  # only 32 KB can be addressed, by the debugger too
        memory = np.tile(memory[:0x8000], 4)
    palette = np.tile([0x77, 0x07], 16).astype(np.uint8) & np.frombuffer(rng.bytes(32), np.uint8)
    return Scene(bytes(r), palette.tobytes(), memory.tobytes(), TMS99X8A if msx1 else V9938)


def _crowd_sprites(memory, r, mode, rng):
    """Gather the sprites, so that they overlap and overflow lines, and end their list early."""
    table = r[11] << 15 | r[5] << 7
    second_mode = mode >= Mode.SCREEN4
    if second_mode:
        table &= ~0x180
    addresses = table + np.arange(128)
    if mode in (Mode.SCREEN7, Mode.SCREEN8):
        addresses = addresses >> 1 | (addresses & 1) << 16
    ys, xs = (addresses % len(memory)).reshape(32, 4).T[:2]
    memory[ys] = (r[23] + rng.choice([-16, 60, 170]) + rng.integers(36, size=32)) % 256
    memory[xs] = (rng.choice([-24, 100]) + rng.integers(48, size=32)) % 256
    memory[ys[rng.integers(20, 32)]] = 216 if second_mode else 208
