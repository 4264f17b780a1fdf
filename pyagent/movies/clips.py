"""Encodes an excerpt of a movie as MP4 or GIF, in memory."""

import io
import itertools
from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from pyagent.errors import InputError
from pyagent.movies.playback import create_frame_source
from pyagent.movies.spans import Excerpt

# Pillow holds a GIF's frames in memory, a byte a pixel.
MAX_GIF_PIXELS = 400_000_000
# Browsers slow down a GIF whose delays are shorter than this.
_GIF_TICK = Fraction(1, 50)
_MP4_TICK = Fraction(1, 60)


def mp4(excerpt: Excerpt, *, speed: float = 1, scale: int = 2) -> bytes:
    """Return H.264 video without sound."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", 1 / _MP4_TICK, {"crf": "18", "preset": "veryfast"})
        for tick, image in _iterate_images(excerpt, speed, _MP4_TICK):
            frame = av.VideoFrame.from_ndarray(np.asarray(_scale_image(image, scale)), "rgb24")
            frame.pts, frame.time_base = tick, _MP4_TICK
            if not tick:
                stream.cctx.width, stream.cctx.height = frame.width, frame.height
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def gif(excerpt: Excerpt, *, speed: float = 1, scale: int = 2) -> bytes:
    ticks: list[int] = []
    images: list[Image.Image] = []
    for tick, image in _iterate_images(excerpt, speed, _GIF_TICK):
        ticks.append(tick)
        images.append(image.quantize())
        if len(images) * image.width * image.height * scale**2 > MAX_GIF_PIXELS:
            raise InputError(
                f"a GIF at scale {scale} holds {len(images) - 1:,} frames at most, which is "
                f"{float(tick * _GIF_TICK) * speed:.0f} seconds of this movie. Choose a shorter span, or MP4."
            )
    delays = [
        int((end - start) * _GIF_TICK * 1000) for start, end in itertools.pairwise([*ticks, ticks[-1] + 1])
    ]
    scaled_images = (_scale_image(image, scale) for image in images)
    file = io.BytesIO()
    next(scaled_images).save(file, "GIF", save_all=True, append_images=scaled_images, duration=delays, loop=0)
    return file.getvalue()


def encode_png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def _iterate_images(excerpt: Excerpt, speed: float, period: Fraction) -> Iterator[tuple[int, Image.Image]]:
    """Yield each frame with the tick at which it appears.

    Frames are captured only between inputs: a VRAM read at another time could change the game's timing.
    """
    capture_frame = create_frame_source(excerpt.emulator, "rgb")
    last_tick = -1
    for seconds in excerpt.play():
        if (tick := round(seconds / speed / period)) > last_tick:
            last_tick = tick
            yield tick, Image.fromarray(capture_frame())


def _scale_image(image: Image.Image, scale: int) -> Image.Image:
    return image.resize((image.width * scale, image.height * scale), Image.Resampling.NEAREST)
