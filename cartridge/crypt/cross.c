/* The cross, a thrown weapon that replaces the whip. It passes through walls and returns at the height
 * at which it was thrown. It uses the whip's hit box, so it hits whatever the whip would. */
#include "keep.h"

#define CROSS_SPEED 2 /* pixels per frame */
#define OUTBOUND_FRAMES 40

enum { CROSS_HELD, CROSS_OUTBOUND, CROSS_RETURNING };

static u8 direction, frames_until_return;

/* A cross that is still in flight is lost. */
void abandon_cross(void)
{
    if (cross_phase != CROSS_HELD)
        inventory &= ~HAS_CROSS;
    cross_phase = CROSS_HELD;
}

static void throw_cross(void)
{
    cross_phase = CROSS_OUTBOUND;
    direction = facing;
    frames_until_return = OUTBOUND_FRAMES;
    whip_x = hero_x;
    whip_y = hero_y - (pose == POSE_CROUCH ? 12 : 21);
    play_sound(SOUND_WHIP);
}

static void move_cross(void)
{
    bool at_edge;
    whip_x += direction == FACING_LEFT ? -CROSS_SPEED : CROSS_SPEED;
    at_edge = direction == FACING_LEFT ? whip_x <= 8 : whip_x >= 247;
    if (cross_phase == CROSS_OUTBOUND) {
        if (at_edge || !--frames_until_return) {
            cross_phase = CROSS_RETURNING;
            direction = !direction;
        }
    } else if (touches_hero(whip_x, whip_y, 4, 4)) {
        cross_phase = CROSS_HELD;
    } else if (at_edge) {
        abandon_cross();
        play_sound(SOUND_BREAK);
    }
}

void update_cross(void)
{
    if (cross_phase != CROSS_HELD)
        move_cross();
    else if (pressed & KEY_WHIP && pose < POSE_HURT)
        throw_cross();
    whip_timer = 0;
    whip_out = cross_phase != CROSS_HELD;
}
