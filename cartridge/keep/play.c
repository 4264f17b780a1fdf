/* One life in one stage: the main loop, and the ways out of a room. */
#include "keep.h"

#define DOOR_FRAMES 167
#define DOOR_OPENS 60
#define DYING_FRAMES 200

void begin_stage(void)
{
    this_stage = &stages[stage];
    room = this_stage->start_room;
    inventory &= HAS_CHAIN | HAS_AMULET;
#ifdef CRYPT
    gem_count = boss_form = 0;
#endif
    sign = SIGN_UNSEEN;
    boss_present = boss_health = 0;
    orb_taken = false;
    place_hero(this_stage->start_x, this_stage->start_y);
    clear_screen();
    set_palette(WALL_DARK, 6, this_stage->palette);
    draw_hud();
    print_centred(108, this_stage->name);
    wait_frames(40);
    enter_room();
}

/* The position changes a frame before the state and the room do. */
static void change_room(u8 next, u8 x, u8 y)
{
    u8 resume = state;
    wait_vblank();
    hero_x = x;
    hero_y = y;
    wait_vblank();
    if (mode & MODE_REAL_GAME)
        state = STATE_ROOM_CHANGE;
    room = next;
    enter_room();
    state = resume;
}

static void leave_room(void)
{
    u8 way = hero_exit;
    hero_exit = EXIT_NONE;
    if (way == EXIT_LEFT)
        change_room(this_room->left, 246, hero_y);
    else if (way == EXIT_RIGHT)
        change_room(this_room->right, 9, hero_y);
    else if (way == EXIT_UP)
        change_room(this_room->above, hero_x, hero_y + ROOM_HEIGHT);
    else if (this_room->below == NO_ROOM || (at_fork && (hero_x < 128) != (sign == SIGN_LEFT)))
        pose = POSE_DYING;
    else
        change_room(this_room->below, hero_x, hero_y - ROOM_HEIGHT);
}

static bool at_open_door(void)
{
    return pose == POSE_GROUND && CAN_OPEN_DOOR && cell_ahead(1) == (SOLID | DOOR_BOTTOM);
}

/* He walks on past the edge of the screen, where his x wraps around. */
static void walk_through_door(void)
{
    u8 door_x = facing == FACING_LEFT ? 0 : 240;
    bool in_sight = true;
    inventory &= ~HAS_KEY;
    whip_timer = mercy_timer = 0;
    whip_out = false;
    hide_all();
    play_sound(SOUND_DOOR);
    for (u8 frame = 0; frame < DOOR_FRAMES; frame++) {
        if (frame < DOOR_OPENS)
            fill(door_x, hero_y - 2 - (frame >> 1), 16, 2, BLACK);
        else if (frame & 1)
            hero_x += facing == FACING_LEFT ? -1 : 1;
        if (hero_x < 8 || hero_x > 252)
            in_sight = false;
        if (in_sight)
            draw_hero(frame >= DOOR_OPENS);
        else
            hide_all();
        update_hud();
        next_frame();
    }
}

static void die(void)
{
    mode &= ~MODE_MUSIC;
    play_sound(SOUND_DEATH);
    whip_timer = 0;
    hide_all();
    for (u8 frame = 0; frame < DYING_FRAMES; frame++) {
        if (hero_y <= ROOM_BOTTOM) {
            if (frame < 40) {
                show(SLOT_HERO, TURNED(CEL_HERO_HURT, facing), hero_x, hero_y - 7);
                show(SLOT_HERO + 1, TURNED(CEL_LEGS_BENT, facing), hero_x, hero_y + 9);
            } else {
                show(SLOT_HERO, TURNED(CEL_HERO_FALLEN, facing), hero_x, hero_y);
                hide(SLOT_HERO + 1);
            }
        }
        update_hud();
        next_frame();
    }
}

static u8 play_frame(void)
{
    if (!(mode & MODE_REAL_GAME) && !steer_demo())
        return OUTCOME_DEMO_OVER;
#ifdef CRYPT
    if (cutscene_timer)
        held = pressed = 0;
#endif
    update_platforms();
    update_hero();
    update_props();
    update_enemies();
    if (boss_present && update_boss() && health)
        return OUTCOME_CLEARED;
    update_hud();
    if (hero_exit)
        leave_room();
    if (pose == POSE_DYING) {
        die();
        return OUTCOME_DIED;
    }
    if (at_open_door()) {
        add_score(0x2000);
        walk_through_door();
        if (this_stage->boss_room == NO_ROOM)
            return OUTCOME_CLEARED;
        facing = FACING_RIGHT;
        change_room(this_stage->boss_room, 24, FLOOR_Y);
    }
    return OUTCOME_NONE;
}

u8 play_stage(void)
{
    u8 outcome;
    while ((outcome = play_frame()) == OUTCOME_NONE)
        next_frame();
    return outcome;
}
