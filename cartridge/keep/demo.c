/* The attract demo: stage 1, played by a rule of thumb that ignores enemies. */
#include "keep.h"

#define DEMO_FRAMES 1300

static u16 frames_left;

void play_demo(void)
{
    state = STATE_DEMO;
    stage = 1;
    lives = inventory = 0;
    health = FULL_HEALTH;
    frames_left = DEMO_FRAMES;
    begin_stage();
    play_stage();
}

/* Replaces the player's input. False when the demo should end. */
bool steer_demo(void)
{
    held = inventory & HAS_KEY ? KEY_LEFT : KEY_RIGHT;
    pressed = 0;
    if ((cell_ahead(24) & TERRAIN) >= BLOCK)
        pressed = KEY_WHIP;
    else if (cell_ahead(8) & SOLID && !(cell_ahead(40) & SOLID))
        pressed = KEY_JUMP;
    return !start_pressed && --frames_left;
}
