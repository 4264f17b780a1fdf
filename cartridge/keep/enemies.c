/* Ordinary enemies: where they come from, how they move, and what a blow does. */
#include "keep.h"

#define SMOKE_FRAMES 30
#define STUN_FRAMES 14 /* longer than the lash is out, so that a swing lands once */
#define SAFE_DISTANCE 56

typedef struct {
    u8 health, damage, half_height, cel;
    u16 points;
} Species;

static const Species species[] = {
    {0},
    {1, 2, 14, CEL_GHOUL, 0x100},
    {1, 2, 4, CEL_BAT, 0x200},
    {3, 4, 14, CEL_SKELETON, 0x400},
    {2, 3, 5, CEL_WISP, 0x300},
    {1, 4, 3, CEL_FIREBALL, 0},
};

/* A crouching hero fits under the lowest point of this wave. */
static const s8 wave[] = {0, 2, 4, 5, 6, 5, 4, 2, 0, -2, -4, -5, -6, -5, -4, -2};

/* The enemy being updated. The Z80 reaches a fixed address much faster than a pointer's target. */
static Enemy it;

static void become(u8 type)
{
    it.type = type;
    it.health = species[type].health;
    it.facing = hero_x < it.x ? FACING_LEFT : FACING_RIGHT;
    it.timer = it.stun = 0;
}

static void turn_to_smoke(u8 then)
{
    it.type = ENEMY_SMOKE;
    it.timer = SMOKE_FRAMES;
    it.becomes = then;
}

static void leave(void)
{
    it.type = ENEMY_NONE;
    it.wait = (it.home_type >= ENEMY_SKELETON ? 190 : 50) + (random() & 63);
}

static bool hero_is_near(void)
{
    return distance(hero_x, it.x) < SAFE_DISTANCE && distance(hero_y, it.y) < SAFE_DISTANCE;
}

void add_enemy(const Thing *thing)
{
    Enemy *enemy = enemies;
    while (enemy->home_type)
        enemy++;
    it = *enemy;
    it.home_type = thing->kind;
    it.x = it.home_x = thing->x;
    it.y = it.home_y = thing->y;
    it.wait = 1 + (random() & 31);
    if (it.home_type == ENEMY_SKELETON && !hero_is_near())
        become(ENEMY_SKELETON);
    *enemy = it;
}

/* The boss is drawn with the sprites of the first two records, so fireballs take the others. */
void throw_fireball(u8 x, u8 y, u8 way)
{
    Enemy *enemy = enemies[2].type ? &enemies[3] : &enemies[2];
    if (enemy->type)
        return;
    it = *enemy;
    it.x = x;
    it.y = y;
    become(ENEMY_FIREBALL);
    it.facing = way;
    *enemy = it;
}

static void come_again(void)
{
    if (!it.home_type || clock & 1 || --it.wait)
        return;
    it.x = it.home_x;
    it.y = it.home_y;
    if (it.home_type == ENEMY_BAT)
        it.x = random() & 0x20 ? 8 : 247;
    if (hero_is_near())
        it.wait = 8 + (random() & 15);
    else if (it.home_type == ENEMY_BAT)
        become(ENEMY_BAT);
    else
        turn_to_smoke(it.home_type);
}

static void advance(void)
{
    it.x += it.facing == FACING_LEFT ? -1 : 1;
    if (it.x < 8 || it.x > 247)
        leave();
}

static void walk(void)
{
    u8 front = it.facing == FACING_LEFT ? it.x - 8 : it.x + 8;
    u8 floor = CELL(front, it.y);
    /* A skeleton keeps clear of the room's edges, where the hero arrives without having seen it. */
    bool at_edge = it.type == ENEMY_SKELETON && (it.facing == FACING_LEFT ? it.x < 48 : it.x > 208);
    if (at_edge || !(cells[floor] & SOLID) || (cells[(u8)(floor - 16)] | cells[(u8)(floor - 32)]) & SOLID)
        it.facing = !it.facing;
    else
        advance();
}

static void haunt(void)
{
    u8 chest = hero_y - 14;
    if (it.x != hero_x) {
        it.facing = hero_x < it.x ? FACING_LEFT : FACING_RIGHT;
        advance();
    }
    if (it.y != chest)
        it.y += it.y < chest ? 1 : -1;
}

static void move(void)
{
    it.timer++;
    switch (it.type) {
    case ENEMY_GHOUL:
        if (it.timer & 3)
            walk();
        break;
    case ENEMY_SKELETON:
        if (it.timer & 1)
            walk();
        break;
    case ENEMY_BAT:
        it.y = it.home_y + wave[it.timer >> 2 & 15];
        advance();
        break;
    case ENEMY_WISP:
        if (it.timer & 1)
            haunt();
        break;
    case ENEMY_FIREBALL:
        advance();
        if (it.type && it.timer & 1)
            advance();
    }
}

static void fight(void)
{
    const Species *kind = &species[it.type];
    u8 half_height = kind->half_height;
    u8 middle = it.y - (half_height > 8 ? half_height : 8);
    if (whip_out && !it.stun && whip_hits(it.x, middle, 6, half_height + 6)) {
        play_sound(SOUND_HIT);
        it.stun = STUN_FRAMES;
        if (!--it.health) {
            add_score(kind->points);
            turn_to_smoke(ENEMY_NONE);
        }
    } else if (touches_hero(it.x, middle, 5, half_height)) {
        hurt_hero(kind->damage, it.x);
        /* A wisp would otherwise cling to the hero until he died. */
        if (it.type == ENEMY_WISP)
            turn_to_smoke(ENEMY_NONE);
    }
}

static void draw(u8 slot)
{
    u8 cel = species[it.type].cel, beat = it.timer >> 3 & 1;
    if (it.type == ENEMY_GHOUL || it.type == ENEMY_SKELETON) {
        show(slot, TURNED(cel, it.facing), it.x, it.y - 16 + beat);
        show(slot + 1, TURNED(cel + 1, it.facing ^ beat), it.x, it.y);
    } else {
        show(slot, TURNED(it.type == ENEMY_BAT ? cel + beat : cel, it.facing), it.x, it.y);
    }
}

static void update_enemy(u8 slot)
{
    if (it.type == ENEMY_NONE) {
        come_again();
    } else if (it.type == ENEMY_SMOKE) {
        if (--it.timer) {
            show(slot, TURNED(CEL_SMOKE, it.timer & 8), it.x, it.y);
            hide(slot + 1);
        } else if (it.becomes) {
            become(it.becomes);
        } else {
            leave();
            hide(slot);
        }
    } else {
        if (it.stun)
            it.stun--;
        else
            move();
        if (it.type == ENEMY_NONE) {
            hide(slot);
            hide(slot + 1);
        } else {
            draw(slot);
            fight();
        }
    }
}

void update_enemies(void)
{
    Enemy *enemy = enemies;
    for (u8 slot = SLOT_ENEMIES; slot < SLOT_PLATFORMS; slot += 2, enemy++)
        if (enemy->home_type || (enemy->type && enemy->type < ENEMY_GARGOYLE)) {
            it = *enemy;
            update_enemy(slot);
            *enemy = it;
        }
}
