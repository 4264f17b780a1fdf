/* The two bosses. Both hover, take aim and swoop; the Warden then stalks the hero and throws fire. */
#include "keep.h"

#define boss enemies[0]
#define HOVER_Y 96
#define ORB_DELAY 420
#define ORB_FRAMES 1200

enum { HOVER, AIM, SWOOP, GROUNDED, RISE };

static u8 target_x, swoops;
static u16 frames_dead;

static void begin(u8 phase, u8 frames)
{
    boss.phase = phase;
    boss.timer = frames;
}

void add_boss(const Thing *thing)
{
    boss.type = thing->kind;
    boss.x = thing->x;
    boss.y = HOVER_Y;
    begin(HOVER, 90);
    swoops = 0;
    frames_dead = 0;
    boss_health = FULL_BOSS_HEALTH;
    boss_present = true;
}

/* For one frame the hero's position holds a scratch value, as in the cartridges that Keep stands in for. */
static void take_aim(void)
{
    u8 x = hero_x, y = hero_y;
    wait_vblank();
    hero_x = x ^ 0x80;
    hero_y = boss.y - 32;
    wait_vblank();
    hero_x = x;
    hero_y = y;
    if (boss.type == ENEMY_WARDEN && ++swoops & 1)
        target_x = x < 128 ? 208 : 48;
    else
        target_x = x < 32 ? 32 : x > 224 ? 224 : x;
}

static void drift(void)
{
    if (boss.x <= 40)
        boss.facing = FACING_RIGHT;
    else if (boss.x >= 216)
        boss.facing = FACING_LEFT;
    boss.x += boss.facing == FACING_LEFT ? -1 : 1;
}

static void swoop(void)
{
    u8 gap = distance(boss.x, target_x);
    if (gap > 1)
        boss.x += boss.x < target_x ? 2 : -2;
    /* It dives only when nearly overhead, so that a hero can run either way. */
    if (gap < 24)
        boss.y += 2;
    if (boss.y == FLOOR_Y)
        begin(GROUNDED, boss.type == ENEMY_WARDEN ? 200 : 70);
}

static void stalk(void)
{
    boss.facing = hero_x < boss.x ? FACING_LEFT : FACING_RIGHT;
    if (!(boss.timer & 3) && boss.x > 32 && boss.x < 224)
        drift();
    if ((boss.timer & 63) == 56 && distance(hero_x, boss.x) > 56)
        throw_fireball(boss.x, random() & 0x20 ? FLOOR_Y : FLOOR_Y - 16, boss.facing);
}

static void move(void)
{
    boss.timer--;
    switch (boss.phase) {
    case HOVER:
        drift();
        if (!boss.timer) {
            take_aim();
            begin(AIM, 24);
        }
        break;
    case AIM:
        if (!boss.timer)
            begin(SWOOP, 0);
        break;
    case SWOOP:
        swoop();
        break;
    case GROUNDED:
        if (boss.type == ENEMY_WARDEN)
            stalk();
        if (!boss.timer)
            begin(RISE, 0);
        break;
    case RISE:
        boss.y -= 2;
        if (boss.y == HOVER_Y)
            begin(HOVER, 40 + (random() & 63));
    }
}

static void fight(void)
{
    bool warden = boss.type == ENEMY_WARDEN;
    if (boss.stun) {
        boss.stun--;
    } else if (whip_hits(boss.x, boss.y - 16, 12, 16)) {
        u8 blow = (warden ? 6 : 8) + (inventory & HAS_CHAIN ? 4 : 0);
        boss_health = boss_health > blow ? boss_health - blow : 0;
        boss.stun = 14;
        play_sound(SOUND_HIT);
    }
    boss.health = boss_health;
    if (touches_hero(boss.x, boss.y - 14, 11, 12))
        hurt_hero(warden ? 8 : 6, boss.x);
}

/* A boss is symmetrical: two cels make its left half. */
void draw_boss(u8 top, u8 bottom)
{
    u8 x = boss.x;
    if (boss.stun || boss.phase == AIM)
        x += clock & 2;
    show(SLOT_ENEMIES, top, x - 8, boss.y - 16);
    show(SLOT_ENEMIES + 1, top | MIRRORED, x + 8, boss.y - 16);
    show(SLOT_ENEMIES + 2, bottom, x - 8, boss.y);
    show(SLOT_ENEMIES + 3, bottom | MIRRORED, x + 8, boss.y);
}

static bool burn_away(void)
{
    if (!frames_dead++) {
        boss.type = ENEMY_NONE;
        mode &= ~MODE_MUSIC;
        add_score(0x5000);
        play_sound(SOUND_DEATH);
    }
    if (frames_dead < 120) {
        draw_boss(CEL_SMOKE, CEL_SMOKE);
    } else {
        for (u8 slot = SLOT_ENEMIES; slot < SLOT_ENEMIES + 4; slot++)
            hide(slot);
        if (frames_dead == ORB_DELAY) {
            add_item(ITEM_ORB, 136, ROOM_TOP + 48);
            play_sound(SOUND_ITEM);
        }
    }
    boss.stun = 1;
    return orb_taken || frames_dead == ORB_DELAY + ORB_FRAMES;
}

/* True once the fight and its aftermath are over. */
bool update_boss(void)
{
#ifdef CRYPT
    if (boss.type == ENEMY_LICH && update_lich())
        return false;
#endif
    if (!boss_health)
        return burn_away();
    move();
    fight();
    if (boss.type == ENEMY_WARDEN)
        draw_boss(CEL_WARDEN, CEL_WARDEN_LOW);
    else
        draw_boss(boss.phase != GROUNDED && clock & 16 ? CEL_GARGOYLE_FLAP : CEL_GARGOYLE, CEL_GARGOYLE_LOW);
    return false;
}
