/* Unpacking a room, filling it with its things, and drawing it. */
#include <string.h>

#include "keep.h"

#define ROOM_CHANGE_FRAMES 20

const Stage *this_stage;
const Room *this_room;
bool at_fork;
static const Thing *signpost;

static const u8 terrain_flags[] = {
    0, SOLID, RISES_RIGHT, RISES_LEFT, SOLID | RISES_RIGHT, SOLID | RISES_LEFT, SOLID, SOLID, SOLID, 0, 0, 0,
};

static const u8 terrain_tiles[] = {
    0, 0, TILE_STAIRS, TILE_STAIRS_MIRRORED, TILE_STAIRS, TILE_STAIRS_MIRRORED, TILE_ROCK, TILE_DOOR_TOP,
    TILE_DOOR_BOTTOM, TILE_PILLAR, TILE_WINDOW, TILE_SPIKES, TILE_BLOCK, TILE_CANDLE,
#ifdef CRYPT
    TILE_CHEST, TILE_VENDOR,
#endif
};

void draw_cell(u8 cell)
{
    static const u8 worn[16] = {0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0};
    u8 terrain = cells[cell] & TERRAIN;
    if (terrain == STONE || terrain == LANDING_RIGHT || terrain == LANDING_LEFT)
        draw_tile(this_stage->theme + 2, cell);
    else
        draw_tile(this_stage->theme + worn[(u8)(cell + (cell >> 4) * 5) & 15], cell);
    if (terrain > STONE)
        overlay_tile(terrain_tiles[terrain], cell);
}

static void unpack_terrain(void)
{
    const u8 *run = this_room->terrain;
    for (u8 cell = ROOM_TOP; cell < ROOM_BOTTOM; run++) {
        u8 terrain = *run & TERRAIN;
        terrain |= terrain_flags[terrain];
        for (u8 length = (*run >> 4) + 1; length; length--)
            cells[cell++] = terrain;
    }
    /* Walls carry on past the top and the bottom, for a hero who is partly outside the room. */
    memcpy(cells + ROOM_TOP - 16, cells + ROOM_TOP, 16);
    memcpy(cells + ROOM_BOTTOM, cells + FLOOR_Y, 16);
    memcpy(cells + ROOM_BOTTOM + 16, cells + FLOOR_Y, 16);
}

static void add_things(void)
{
    memset(props, 0, sizeof props);
    memset(items, 0, sizeof items);
    memset(enemies, 0, sizeof enemies);
    memset(platforms, 0, sizeof platforms);
#ifdef CRYPT
    abandon_cross();
    cutscene_timer = 0;
#endif
    signpost = 0;
    at_fork = false;
    for (const Thing *thing = this_room->things; thing->what != THING_END; thing++)
        switch (thing->what) {
        case THING_PROP:
            add_prop(thing);
            break;
        case THING_ITEM:
            add_item(thing->kind, thing->x, thing->y);
            break;
        case THING_ENEMY:
            if (thing->kind >= ENEMY_GARGOYLE)
                add_boss(thing);
            else
                add_enemy(thing);
            break;
        case THING_PLATFORM:
            add_platform(thing);
            break;
        case THING_SIGN:
            /* Once a life, or the hero could walk in and out until it showed the way that he liked. */
            if (sign == SIGN_UNSEEN)
                sign = random() & 0x20 ? SIGN_LEFT : SIGN_RIGHT;
            signpost = thing;
            break;
        case THING_FORK:
            at_fork = true;
        }
}

/* A 64 x 32 board with an arrowhead on the side that it points to. */
static void draw_sign(void)
{
    u8 middle = signpost->x + 24, top = signpost->y - 16;
    bool left = sign == SIGN_LEFT;
    fill(middle - 32, top, 64, 32, BLACK);
    fill(left ? middle : middle - 24, top + 14, 24, 4, GOLD);
    for (u8 step = 0; step < 7; step++) {
        u8 half_height = 14 - 2 * step;
        u8 x = left ? middle - 4 - 4 * step : middle + 4 * step;
        fill(x, top + 16 - half_height, 4, 2 * half_height, WHITE);
    }
}

void enter_room(void)
{
    u8 cell = ROOM_TOP;
    this_room = &this_stage->rooms[room];
    hide_all();
    next_frame();
    fill(0, ROOM_TOP, 256, ROOM_HEIGHT, BLACK);
    unpack_terrain();
    next_frame();
    add_things();
    wait_frames(2);
    /* Twelve cells a frame is what the command engine manages when many of them are overlaid. */
    for (u8 frame = 4; frame < ROOM_CHANGE_FRAMES - 1; frame++) {
        for (u8 count = 12; count && cell < ROOM_BOTTOM; count--)
            draw_cell(cell++);
        next_frame();
    }
    draw_items();
    if (signpost)
        draw_sign();
    next_frame();
}
