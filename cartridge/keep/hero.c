/* How the hero moves, and how he looks. */
#include "keep.h"

#define HALF_WIDTH 6
#define HALF_STANCE 4
#define HEIGHT 29
#define STAIR_REACH 5
#define MERCY_FRAMES 90
#define LEFT_EDGE 8
#define RIGHT_EDGE 247
#define STAIRS_TOP_EDGE (ROOM_TOP + 16)
#define BOTTOM_EDGE (ROOM_BOTTOM + 16)

/* Pixels a frame. A jump is the whole arc: 36 high and 40 long. */
static const s8 arc[] = {
    -4, -4, -3, -3, -3, -3, -2, -2, -2, -2, -2, -1, -1, -1, -1, -1, -1, 0, 0, 0,
    0,  0,  0,  1,  1,  1,  1,  1,  1,  2,  2,  2,  2,  2,  3,  3,  3,  3, 4, 4,
};
enum { ARC_JUMP = 0, ARC_KNOCK_BACK = 6, ARC_FALL = 29 };
enum { NO_DRIFT = 2 };

u8 hero_exit;
static u8 arc_step, drift, stairs_way;
static bool stepping;

void place_hero(u8 x, u8 y)
{
    hero_x = x;
    hero_y = y;
    pose = POSE_GROUND;
    facing = x < 128 ? FACING_RIGHT : FACING_LEFT;
    whip_timer = mercy_timer = 0;
    hero_exit = EXIT_NONE;
}

static u8 cell_at(u8 x, u8 y)
{
    return cells[CELL(x, y)];
}

static bool solid_across(u8 y)
{
    return (cell_at(hero_x - HALF_STANCE, y) | cell_at(hero_x + HALF_STANCE, y)) & SOLID;
}

static bool can_stand(u8 y)
{
    return y <= FLOOR_Y && (solid_across(y) || platform_under_hero(y));
}

bool on_solid_ground(void)
{
    return solid_across(hero_y);
}

u8 cell_ahead(u8 height)
{
    return cell_at(facing == FACING_LEFT ? hero_x - HALF_WIDTH - 1 : hero_x + HALF_WIDTH + 1, hero_y - height);
}

void push_hero(u8 way)
{
    u8 x = way == FACING_LEFT ? hero_x - 1 : hero_x + 1;
    u8 front = way == FACING_LEFT ? x - HALF_WIDTH : x + HALF_WIDTH;
    u8 in_the_way = cell_at(front, hero_y - 1) | cell_at(front, hero_y - 15);
    if (pose != POSE_CROUCH)
        in_the_way |= cell_at(front, hero_y - HEIGHT);
    if (in_the_way & SOLID)
        return;
    if (x < LEFT_EDGE)
        hero_exit = EXIT_LEFT;
    else if (x > RIGHT_EDGE)
        hero_exit = EXIT_RIGHT;
    else
        hero_x = x;
}

static void take_off(u8 new_pose, u8 step)
{
    pose = new_pose;
    arc_step = step;
}

void hurt_hero(u8 damage, u8 from_x)
{
    if (mercy_timer || !health || pose == POSE_DYING)
        return;
    health = health > damage ? health - damage : 0;
    mercy_timer = MERCY_FRAMES;
    play_sound(SOUND_HURT);
    if (pose != POSE_STAIRS) {
        drift = from_x > hero_x ? FACING_LEFT : FACING_RIGHT;
        facing = !drift;
        take_off(POSE_HURT, ARC_KNOCK_BACK);
    } else if (!health) {
        pose = POSE_DYING;
    }
}

static void fly(void)
{
    s8 fall = arc[arc_step];
    u8 y = hero_y + fall;
    if (arc_step < sizeof arc - 1)
        arc_step++;
    if (drift != NO_DRIFT) {
        push_hero(drift);
        if (pose == POSE_HURT && clock & 1)
            push_hero(drift);
    }
    if (fall < 0) {
        if (y < ROOM_TOP + HEIGHT || solid_across(y - HEIGHT))
            return;
    } else {
        u8 ledge = (hero_y + 15) & 0xF0;
        if (y >= ledge && can_stand(ledge)) {
            y = ledge;
            pose = health ? POSE_GROUND : POSE_DYING;
        } else if (y > BOTTOM_EDGE) {
            hero_exit = EXIT_DOWN;
        }
    }
    hero_y = y;
}

/* Whether a flight that rises `way` leaves the grid corner at (x, hero_y), upwards or downwards. */
static bool stairs_from(u8 x, u8 way, bool up)
{
    if ((way == FACING_RIGHT) != up)
        x--;
    return cell_at(x, up ? hero_y - 1 : hero_y) & (way == FACING_RIGHT ? RISES_RIGHT : RISES_LEFT);
}

static void climb(bool up)
{
    facing = up ? stairs_way : !stairs_way;
    hero_x += facing == FACING_LEFT ? -1 : 1;
    hero_y += up ? -1 : 1;
    stepping = true;
    if (hero_y < STAIRS_TOP_EDGE)
        hero_exit = EXIT_UP;
    else if (hero_y > BOTTOM_EDGE)
        hero_exit = EXIT_DOWN;
    else if (!(hero_y & 15) && hero_y <= FLOOR_Y && !stairs_from(hero_x, stairs_way, up))
        pose = POSE_GROUND;
}

static bool take_stairs(bool up)
{
    u8 corner = (hero_x + 8) & 0xF0;
    if (distance(hero_x, corner) > STAIR_REACH)
        return false;
    for (stairs_way = FACING_RIGHT; stairs_way <= FACING_LEFT; stairs_way++)
        if (stairs_from(corner, stairs_way, up)) {
            pose = POSE_STAIRS;
            hero_x = corner;
            climb(up);
            return true;
        }
    return false;
}

static void use_stairs(void)
{
    if (whip_timer)
        return;
    if (held & (KEY_UP | KEY_DOWN))
        climb(held & KEY_UP);
    else if (held & (KEY_LEFT | KEY_RIGHT))
        climb(stairs_way == (held & KEY_LEFT ? FACING_LEFT : FACING_RIGHT));
}

static void use_ground(void)
{
    bool under_rock = pose == POSE_CROUCH && solid_across(hero_y - HEIGHT);
    drift = NO_DRIFT;
    if (!can_stand(hero_y)) {
        take_off(POSE_FALL, ARC_FALL);
        return;
    }
    if (whip_timer > 1)
        return;
    if (held & (KEY_LEFT | KEY_RIGHT))
        facing = drift = held & KEY_LEFT ? FACING_LEFT : FACING_RIGHT;
    if (under_rock)
        return;
    if (held & KEY_DOWN) {
        if (held & KEY_WHIP || !take_stairs(false))
            pose = POSE_CROUCH;
    } else if (held & KEY_UP && take_stairs(true)) {
        return;
    } else if (pressed & (KEY_UP | KEY_JUMP)) {
        take_off(POSE_JUMP, ARC_JUMP);
    } else {
        pose = POSE_GROUND;
        stepping = drift != NO_DRIFT;
        if (stepping)
            push_hero(drift);
    }
}

void update_hero(void)
{
    stepping = false;
    if (mercy_timer)
        mercy_timer--;
    if (pose == POSE_GROUND || pose == POSE_CROUCH)
        use_ground();
    else if (pose == POSE_STAIRS)
        use_stairs();
    else if (pose != POSE_DYING)
        fly();
    update_whip();
    draw_hero(stepping);
}

static void draw_whip_part(u8 slot, u8 cel, s8 ahead, u8 y)
{
    int x = hero_x + (facing == FACING_LEFT ? -ahead : ahead);
    if (x >> 8)
        hide(slot);
    else
        show(slot, TURNED(cel, facing), x, y);
}

void draw_hero(bool walking)
{
    u8 body = CEL_HERO, legs = CEL_LEGS, waist = hero_y - 16;
    if (pose == POSE_CROUCH) {
        legs = CEL_LEGS_BENT;
        waist += 9;
    } else if (pose == POSE_JUMP || pose == POSE_HURT || (walking ? clock & 8 : pose == POSE_STAIRS)) {
        legs = CEL_LEGS_APART;
    }
#ifdef CRYPT
    if (whip_out && inventory & HAS_CROSS)
        show(SLOT_WHIP, clock & 4 ? CEL_CROSS : CEL_CROSS_SPUN, whip_x, whip_y + 8);
    else
#endif
    if (whip_out) {
        body = CEL_HERO_STRIKE;
        draw_whip_part(SLOT_WHIP, CEL_LASH, 16, waist + 8);
        draw_whip_part(SLOT_WHIP + 1, CEL_LASH_TIP, 32, waist + 8);
    } else {
        hide(SLOT_WHIP + 1);
        if (whip_timer)
            draw_whip_part(SLOT_WHIP, CEL_LASH_BACK, -12, waist + 2);
        else
            hide(SLOT_WHIP);
    }
    /* He flashes instead of blinking, so that he is in every frame. */
    if (mercy_timer & 4 && !whip_out)
        body = CEL_HERO_HURT;
    show(SLOT_HERO, TURNED(body, facing), hero_x, waist);
    show(SLOT_HERO + 1, TURNED(legs, facing), hero_x, waist + 16);
}
