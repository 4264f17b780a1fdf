/* The whip, and the tests for what it and the hero touch. */
#include "keep.h"

#define LASH_MIDDLE 22 /* pixels in front of the hero */

bool whip_out;
u8 whip_x, whip_y;

u8 distance(u8 a, u8 b)
{
    return a > b ? a - b : b - a;
}

void update_whip(void)
{
#ifdef CRYPT
    if (inventory & HAS_CROSS) {
        update_cross();
        return;
    }
#endif
    if (pose >= POSE_HURT) {
        whip_timer = 0;
    } else if (whip_timer > 1 || !(pressed & KEY_WHIP)) {
        if (whip_timer)
            whip_timer--;
    } else {
        whip_timer = WHIP_FRAMES;
        play_sound(SOUND_WHIP);
    }
    whip_out = whip_timer && whip_timer <= WHIP_UNROLLS;
    whip_y = hero_y - (pose == POSE_CROUCH ? 12 : 21);
    if (facing == FACING_LEFT)
        whip_x = hero_x > LASH_MIDDLE ? hero_x - LASH_MIDDLE : 0;
    else
        whip_x = hero_x < 255 - LASH_MIDDLE ? hero_x + LASH_MIDDLE : 255;
}

bool whip_hits(u8 x, u8 middle_y, u8 half_width, u8 half_height)
{
    return whip_out && distance(whip_y, middle_y) <= half_height &&
           distance(whip_x, x) <= (u8)(half_width + WEAPON_HALF_LENGTH);
}

bool touches_hero(u8 x, u8 middle_y, u8 half_width, u8 half_height)
{
    u8 half_hero;
    if (distance(hero_x, x) >= (u8)(half_width + 4))
        return false;
    half_hero = pose == POSE_CROUCH ? 7 : 14;
    return distance(hero_y - half_hero, middle_y) < (u8)(half_height + half_hero);
}
