import numpy as np

from pyagent.movie import Header, Movie, Result
from training.report.layout import group_rooms, infer_room_offsets
from training.report.maps import build_stage_maps
from training.report.panorama import Panorama
from training.report.tracks import Track, TrackPoint

SCREEN = (256, 212)


def path(*places, deaths=0):
    return [TrackPoint(0, room, x, y, 0, deaths, 0) for room, x, y in places]


def lay_out_rooms(points):
    return group_rooms({point.room for point in points}, infer_room_offsets([points], SCREEN).get(0, {}))


def test_rooms_lie_beyond_the_edge_by_which_the_player_left():
    points = path((0, 250, 190), (1, 10, 190), (1, 100, 50), (5, 100, 210), (5, 8, 190), (4, 245, 190))
    assert lay_out_rooms(points) == [{0: (0, 1), 1: (1, 1), 5: (1, 0), 4: (0, 0)}]


def test_a_floor_that_wraps_round_is_cut_between_its_last_room_and_its_first():
    points = path((0, 5, 9), (2, 250, 9), (2, 5, 9), (1, 250, 9), (1, 5, 9), (0, 250, 9))
    assert lay_out_rooms(points) == [{0: (0, 0), 1: (1, 0), 2: (2, 0)}]


def test_a_door_or_a_death_joins_no_rooms():
    points = path((0, 100, 190), (1, 120, 190), (1, 250, 190)) + path((2, 10, 190), deaths=1)
    assert lay_out_rooms(points) == [{0: (0, 0)}, {1: (0, 0)}, {2: (0, 0)}]


def test_two_rooms_never_share_a_position():
    assert group_rooms([0, 1, 2], {(0, 1): (1, 0), (0, 2): (1, 0)}) == [{0: (0, 0), 1: (1, 0)}, {2: (0, 0)}]


def test_deaths_and_cuts_are_marked_where_they_happen_and_within_the_frame():
    header = Header(game="keep", rom_sha1="", machine="", openmsx="")
    movie = Movie(header, [], Result(stages_cleared=0, finished=False, reason="stuck"))
    points = path((0, 40, 230), (0, 250, 100), (1, 10, 100))
    frames = {(0, room): np.zeros((212, 256, 3), np.uint8) for room in (0, 1)}
    (stage,) = build_stage_maps(None, [Track("a", movie, points, points[:1], complete=True)], frames, {})
    assert [(room.deaths, room.stuck) for room in stage.components[0]] == [
        ([(40, 211)], []),
        ([], [(10, 100)]),
    ]


def test_a_room_that_scrolls_is_joined_from_its_views_and_marked_in_its_own_coordinates():
    world = np.random.default_rng(0).integers(1, 256, (300, 900, 3), np.uint8)
    panorama = Panorama((8, 16, 240, 176))

    def add_view(x, y, lag=0):
        frame = np.zeros((212, 256, 3), np.uint8)
        frame[16:192, 8:248] = world[y : y + 176, x - lag : x - lag + 240]
        panorama.add_view((x, y), lambda: frame)

    for x in (300, 100, 500):
        add_view(x, 40, lag=8)
        add_view(x, 40)
    panorama.add_view((10**9, 0), lambda: world)
    assert panorama.origin == (100, 40)
    assert np.array_equal(panorama.pixels, world[40:216, 100:740])
    points = path((0, 700, 100))
    track = Track("a", Movie(Header(game="keep", rom_sha1="", machine="", openmsx=""), []), points, points)
    (stage,) = build_stage_maps(None, [track], {(0, 0): world[:212, :256]}, {(0, 0): panorama})
    ((room,),) = stage.components
    assert (room.width, room.height, room.deaths) == (640, 176, [(600, 60)])
