"""Microseconds to decode a frame, by display mode and view. Run with `python -m benchmarks.decoding`."""

import time

import numpy as np

from pyagent.video.camera import Camera, View

# Registers 0 to 11 as the BIOS sets them, with the display on and 16x16 sprites.
REGISTERS = {
    "text40": "00 50 00 00 01 00 00 f4 08 00 00 00",
    "text80": "04 50 03 27 02 00 00 f4 08 00 00 00",
    "screen1": "00 42 06 80 00 36 07 04 08 00 00 00",
    "screen2": "02 42 06 ff 03 36 07 04 08 00 00 00",
    "screen3": "00 4a 02 00 00 36 07 04 08 00 00 00",
    "screen4": "04 42 06 ff 03 3f 07 04 08 00 00 00",
    "screen5": "06 42 1f 00 00 ef 0f 04 08 80 00 00",
    "screen6": "08 42 1f 00 00 ef 0f 04 08 80 00 00",
    "screen7": "0a 42 1f 00 00 f7 1e 04 08 80 00 01",
    "screen8": "0e 42 1f 00 00 f7 1e 04 08 80 00 01",
}
VIEWS = (View("grayscale"), View("background"), View("rgb"))
SPRITE_COUNT = 20
# Enough different frames to defeat the branch predictor.
SCENE_COUNT = 32
ROUND_COUNT = 7


def get_mode_registers(mode: str) -> bytes:
    return bytes.fromhex(REGISTERS[mode]).ljust(28, b"\0")


def _make_random_vram(registers: bytes, rng: np.random.Generator) -> bytes:
    """Random physical video memory, with SPRITE_COUNT sprites on the screen."""
    memory = rng.integers(0, 256, 0x20000, dtype=np.uint8)
    table = registers[11] << 15 | registers[5] << 7
    second_mode = registers[0] >= 4
    if second_mode:
        table &= ~0x1FF
        memory[table - 512 : table] &= 0x0F
    attributes = memory[table : table + 128].reshape(32, 4)
    attributes[:, 0] %= 176
    attributes[:, 3] &= 0x0F
    attributes[SPRITE_COUNT, 0] = 216 if second_mode else 208
    interleaved = registers[0] >= 0x0A
    return (memory.reshape(-1, 2).T if interleaved else memory).tobytes()


def _time_decoding(camera: Camera, registers: bytes, memories: list[bytes], palette: bytes) -> float:
    ranges = camera.ranges(registers)
    videos = [registers + palette + b"".join(m[at : at + n] for at, n in ranges) for m in memories]
    out = np.empty(camera.shape, dtype=np.uint8)
    best = float("inf")
    for _ in range(ROUND_COUNT):
        start = time.perf_counter()
        for video in videos:
            camera.picture(video, out)
        best = min(best, time.perf_counter() - start)
    return best / len(videos) * 1e6


def measure() -> dict[str, float]:
    """Microseconds a frame, under keys such as "screen5_grayscale"."""
    rng = np.random.default_rng(0)
    results = {}
    for mode in REGISTERS:
        registers = get_mode_registers(mode)
        memories = [_make_random_vram(registers, rng) for _ in range(SCENE_COUNT)]
        palette = rng.bytes(32)
        for view in VIEWS:
            results[f"{mode}_{view.kind}"] = _time_decoding(Camera(view), registers, memories, palette)
    return results


if __name__ == "__main__":
    for name, microseconds in measure().items():
        print(f"{name:20} {microseconds:7.1f}")
