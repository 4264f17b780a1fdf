import io

import numpy as np
import pytest
from PIL import Image

from pyagent.video.camera import View
from pyagent.video.capture import from_screenshot
from pyagent.video.grid import FrameFormat


def encode_png(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize(("register9", "top", "bottom"), [(0x00, 24, 216), (0x80, 14, 226)])
@pytest.mark.parametrize("view", [View(), View(frame_format=FrameFormat(2))], ids=["version 1", "version 2"])
def test_grey_covers_the_active_display_and_none_of_the_border(register9, top, bottom, view):
    image = Image.new("RGB", (320, 240))
    image.paste((255, 255, 255), (32, top, 288, bottom))
    out = np.zeros((84, 84), dtype=np.uint8)
    from_screenshot(encode_png(image), bytes(9) + bytes([register9]) + bytes(18), view, out)
    assert (out == 255).all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a readable PNG"),
        (encode_png(Image.new("RGB", (320, 240)))[:100], "not a readable PNG"),
        (encode_png(Image.new("RGB", (256, 212))), "got 256x212"),
    ],
    ids=["empty", "cut short", "wrong size"],
)
def test_anything_but_a_raw_screenshot_is_rejected(data, message):
    with pytest.raises(ValueError, match=message):
        from_screenshot(data, bytes(28), View(), np.empty((84, 84), dtype=np.uint8))
