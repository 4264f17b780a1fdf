import zlib

import numpy as np
import pytest

from pyagent.video import grid
from pyagent.video import rooms as rooms_module
from pyagent.video.rooms import NEW_ROOM_STEPS, NO_ROOM, Rooms

# Colours 1 to 15 in four 8x8 tiles of three colours each. Colour 0 is the sky.
TILES = np.random.default_rng(0).integers(3, size=(4, 8, 8)) + np.array([1, 5, 9, 13])[:, None, None]
GREYS = np.arange(16) * 16


def fill_tiles(screen, tile, x, y, width, height):
    """Fill a rectangle, measured in tiles."""
    area = screen[8 * y : 8 * (y + height), 8 * x : 8 * (x + width)]
    area[:] = np.tile(TILES[tile], (height, width))[: area.shape[0], : area.shape[1]]
    return screen


def make_level(seed, width=32, height=24):
    """Platforms over a floor, in colour numbers."""
    rng = np.random.default_rng(seed)
    screen = fill_tiles(np.zeros((8 * height, 8 * width), dtype=int), 1, 0, height - 4, width, 4)
    for _ in range(width * height // 64):
        fill_tiles(screen, rng.integers(4), *rng.integers([0, 0, 3, 1], [width, height, 9, 4]))
    return screen


def make_frame(screen, greys=GREYS):
    edges = grid.compute_edges(256)
    sums = np.add.reduceat(greys[screen[grid.compute_sampled_lines(192)]], edges[:-1], axis=1)
    return (sums // np.diff(edges)).astype(np.uint8)


def show_screen(rooms, screen, steps=NEW_ROOM_STEPS, greys=GREYS):
    return [rooms.see(make_frame(screen, greys)) for _ in range(steps)][-1]


def test_rooms_are_numbered_in_order_of_first_appearance_and_keep_their_numbers():
    rooms = Rooms()
    order = [*range(60), *np.random.default_rng(0).permutation(60)]
    assert [show_screen(rooms, make_level(seed)) for seed in order] == order


def test_a_new_room_counts_only_once_it_is_stable_and_a_known_one_sooner():
    rooms = Rooms()
    assert show_screen(rooms, make_level(0), NEW_ROOM_STEPS - 1) == NO_ROOM
    assert show_screen(rooms, make_level(0), 1) == 0
    for _ in range(5):
        assert show_screen(rooms, make_level(1), NEW_ROOM_STEPS - 1) == 0
        assert show_screen(rooms, make_level(0), 1) == 0
    assert show_screen(rooms, make_level(1)) == 1
    assert show_screen(rooms, make_level(0), 2) == 0


def test_the_hud_is_left_out():
    rooms = Rooms()
    for seed in range(10):
        screen = make_level(0)
        screen[:32], screen[-16:] = make_level(seed)[64:96], make_level(seed)[96:112]
        assert show_screen(rooms, screen) == 0


def test_blocks_that_vanish_one_by_one_leave_the_room_the_same_then_and_later():
    rooms, screen = Rooms(), make_level(0)
    for x in range(1, 32, 4):
        fill_tiles(screen, 3, x, 10, 2, 2)
    untouched = screen.copy()
    show_screen(rooms, screen)
    for x in range(1, 32, 4):
        screen[80:96, 8 * x : 8 * x + 16] = 0
        assert show_screen(rooms, screen) == 0
    assert [show_screen(rooms, s) for s in (make_level(1), screen, make_level(1), untouched)] == [1, 0, 1, 0]


@pytest.mark.parametrize(("width", "height", "period"), [(2, 2, 1), (2, 2, 10), (32, 3, 1), (32, 3, 3)])
def test_animated_tiles_make_one_room(width, height, period):
    rooms = Rooms()
    room_numbers = [
        rooms.see(make_frame(fill_tiles(make_level(0), i // period % 4, 0, 15, width, height)))
        for i in range(200)
    ]
    assert set(room_numbers[40:]) == {0}


@pytest.mark.parametrize("greys", [np.r_[250, GREYS[1:]], 255 - GREYS, GREYS // 2, GREYS * 0 + 255])
def test_a_palette_flash_is_no_room_however_long(greys):
    rooms = Rooms()
    show_screen(rooms, make_level(0))
    assert show_screen(rooms, make_level(0), 50, greys) == 0


def test_rooms_that_differ_in_two_platforms_are_told_apart():
    for seed in range(10):
        rooms, first = Rooms(), make_level(seed)
        second = fill_tiles(fill_tiles(first.copy(), 3, 2, 8, 8, 2), 2, 20, 14, 8, 2)
        assert [show_screen(rooms, screen) for screen in (first, second, first, second)] == [0, 1, 0, 1]


def test_a_blank_screen_is_never_a_room():
    rooms = Rooms()
    assert show_screen(rooms, make_level(0) * 0, 100) == NO_ROOM
    show_screen(rooms, make_level(0))
    assert show_screen(rooms, fill_tiles(make_level(0) * 0 + 4, 3, 15, 12, 2, 1), 100) == 0


@pytest.mark.parametrize("lines_a_step", [4, 8, 32])
@pytest.mark.parametrize("cleared", [False, True])
def test_a_screen_that_is_being_drawn_is_no_room(lines_a_step, cleared):
    rooms = Rooms()
    for seed in (0, 1, 2, 0):
        screen = make_level((seed - 1) % 3) * (not cleared and len(rooms) > 0)
        for line in range(0, 192, lines_a_step):
            screen[:line] = make_level(seed)[:line]
            rooms.see(make_frame(screen))
        assert show_screen(rooms, make_level(seed)) == seed


def test_drawing_that_pauses_half_way_is_no_room():
    rooms, screen = Rooms(), make_level(0)
    screen[96:] = 0
    assert show_screen(rooms, screen, 20) == NO_ROOM


def scroll_view(rooms, world, positions):
    return [rooms.see(make_frame(world[y : y + 192, x : x + 256])) for x, y in positions]


@pytest.mark.parametrize("speed", [(2, 0), (8, 0), (32, 0), (0, 2), (0, 8), (0, 24), (2, 2), (8, 8)], ids=str)
def test_scrolling_finds_a_room_every_half_screen_and_none_on_the_way_back(speed):
    rooms, world = Rooms(), make_level(0, 128, 120)
    path = [(speed[0] * step, speed[1] * step) for step in range(720 // max(speed))]
    out = scroll_view(rooms, world, path)
    found = len(rooms)
    assert out == sorted(out)
    assert 4 <= found <= 12
    for _ in range(2):
        assert scroll_view(rooms, world, path[::-1])[-1] <= 1
        scroll_view(rooms, world, path)
    assert len(rooms) == found


def test_a_scrolling_level_keeps_its_numbers_after_a_restart():
    rooms, world = Rooms(), make_level(0, 128)
    path = [(0, 0)] * NEW_ROOM_STEPS + [(x, 0) for x in range(0, 720, 8)]
    first = scroll_view(rooms, world, path)
    assert scroll_view(rooms, world, path)[NEW_ROOM_STEPS:] == first[NEW_ROOM_STEPS:]


def test_once_full_it_learns_no_more_but_still_recognises(monkeypatch):
    monkeypatch.setattr(rooms_module, "MAX_ROOMS", 3)
    rooms = Rooms()
    assert [show_screen(rooms, make_level(seed)) for seed in (0, 1, 2, 3, 4, 1)] == [0, 1, 2, 2, 2, 1]


def test_a_dump_at_any_step_continues_as_the_original_does():
    world = make_level(5, 96)
    screens = [make_level(seed) for seed in (0, 1, 0, 2) for _ in range(8)]
    screens += [world[:, x : x + 256] for x in range(0, 400, 8)]
    original, copy = Rooms(), Rooms()
    for screen in screens:
        copy = Rooms.load(copy.dump())
        assert copy.see(make_frame(screen)) == original.see(make_frame(screen))
    assert copy.dump() == original.dump()


@pytest.mark.parametrize("data", [b"", b"junk", zlib.compress(b"\x01"), Rooms().dump()[:8]])
def test_a_damaged_dump_is_rejected(data):
    with pytest.raises(ValueError, match="not a dump of rooms"):
        Rooms.load(data)


def test_a_frame_of_another_view_is_rejected():
    with pytest.raises(ValueError, match=r"\(84, 84\)"):
        Rooms().see(np.zeros((212, 256, 3), dtype=np.uint8))
