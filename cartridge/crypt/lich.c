/* The Lich. He is hidden most of the time, and briefly appears above the floor at a random position.
 * When his first form has no health left, a cutscene plays and his second form starts with full health. */
#include "keep.h"

#define boss enemies[0]
#define LICH_Y 152
/* The whip reaches this hit box only in the top two pixels of a jump. */
#define HEAD_Y 128
#define HEAD_HALF_HEIGHT 8
#define HIDDEN_FRAMES 170 /* plus a random 0 to 63 */
#define APPEARING_FRAMES 60
#define CUTSCENE_FRAMES 360
#define CONTACT_DAMAGE 8
#define MIN_FIREBALL_DISTANCE 56

enum { HIDDEN, APPEARING, VULNERABLE };

typedef struct {
    u8 vulnerable_frames, whip_damage, chain_damage, top_cel, bottom_cel;
} Form;

static const Form forms[] = {
    {72, 6, 8, CEL_LICH, CEL_LICH_LOW},
    {56, 6, 8, CEL_WRAITH, CEL_WRAITH_LOW},
};

u16 cutscene_timer;

static void set_phase(u8 phase, u8 frame_count)
{
    boss.phase = phase;
    boss.timer = frame_count;
}

static void hide_lich(void)
{
    set_phase(HIDDEN, HIDDEN_FRAMES + (random() & 63));
    for (u8 slot = SLOT_ENEMIES; slot < SLOT_ENEMIES + 4; slot++)
        hide(slot);
}

static void aim_fireball(u8 x)
{
    if (distance(hero_x, x) > MIN_FIREBALL_DISTANCE)
        throw_fireball(x, random() & 0x20 ? FLOOR_Y : FLOOR_Y - 16, hero_x < x ? FACING_LEFT : FACING_RIGHT);
}

static void update_hidden(void)
{
    if (boss.timer == 160 || (boss_form && boss.timer == 100))
        aim_fireball(hero_x < 128 ? 232 : 24);
    if (!boss.timer) {
        boss.x = 64 + (random() & 127);
        boss.y = LICH_Y;
        boss.facing = random() & 0x20 ? FACING_LEFT : FACING_RIGHT;
        set_phase(APPEARING, APPEARING_FRAMES);
    }
}

/* One hit ends the appearance. */
static void update_vulnerable(void)
{
    const Form *form = &forms[boss_form];
    if (boss_form && boss.timer & 1)
        boss.x += boss.facing == FACING_LEFT ? -1 : 1;
    draw_boss(form->top_cel, form->bottom_cel);
    if (whip_hits(boss.x, HEAD_Y, 8, HEAD_HALF_HEIGHT)) {
        u8 damage = inventory & HAS_CHAIN ? form->chain_damage : form->whip_damage;
        boss_health = boss_health > damage ? boss_health - damage : 0;
        play_sound(SOUND_HIT);
        if (!boss_health && !boss_form)
            cutscene_timer = CUTSCENE_FRAMES;
        hide_lich();
    } else if (!boss.timer) {
        aim_fireball(boss.x);
        hide_lich();
    } else if (touches_hero(boss.x, boss.y - 16, 11, 14)) {
        hurt_hero(CONTACT_DAMAGE, boss.x);
    }
}

static void update_cutscene(void)
{
    const Form *form = &forms[cutscene_timer < CUTSCENE_FRAMES / 2];
    /* The player has no control, so a fireball that is still in flight must do no damage. */
    mercy_timer = 2;
    if (clock & 16)
        draw_boss(CEL_SMOKE, CEL_SMOKE);
    else
        draw_boss(form->top_cel, form->bottom_cel);
    if (!--cutscene_timer) {
        boss_form = 1;
        boss_health = FULL_BOSS_HEALTH;
        hide_lich();
    }
}

/* Returns false once the second form is dead. update_boss then runs the usual death sequence. */
bool update_lich(void)
{
    boss.health = boss_health;
    if (cutscene_timer) {
        update_cutscene();
        return true;
    }
    if (!boss_health)
        return false;
    boss.timer--;
    if (boss.phase == HIDDEN) {
        update_hidden();
    } else if (boss.phase == VULNERABLE) {
        update_vulnerable();
    } else {
        draw_boss(CEL_SMOKE, CEL_SMOKE);
        if (!boss.timer)
            set_phase(VULNERABLE, forms[boss_form].vulnerable_frames);
    }
    return true;
}
