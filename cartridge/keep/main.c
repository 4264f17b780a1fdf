/* From power-on to the ending. */
#include "keep.h"

/* Every stage start takes a life, so one that follows a cleared stage is paid for a frame earlier. */
static void start_life(bool free)
{
    wait_vblank();
    state = STATE_STAGE_START;
    if (free) {
        stage++;
        lives++;
    }
    wait_vblank();
    lives--;
    begin_stage();
    start_music();
    state = STATE_PLAYING;
}

static void celebrate(void)
{
    if (boss_present) {
        state = STATE_BOSS_CLEARED;
        boss_present = false;
        draw_hud();
        wait_frames(40);
    } else if (!stage) {
        state = STATE_ENTERING_KEEP;
        next_frame();
    }
}

static void play_game(void)
{
    bool cleared = false;
    score[0] = score[1] = score[2] = 0;
    stage = room = inventory = 0;
#if FIRST_STAGE
    stage = FIRST_STAGE;
#endif
    pose = POSE_GROUND;
    lives = 3;
    health = FULL_HEALTH;
    show_intro();
    for (;;) {
        start_life(cleared);
        cleared = play_stage() == OUTCOME_CLEARED;
        if (cleared) {
            celebrate();
            if (stage == LAST_STAGE) {
                show_ending();
                return;
            }
        } else {
            state = STATE_LIFE_LOST;
            clear_screen();
            wait_frames(56);
            if (!lives) {
                show_game_over();
                return;
            }
            health = FULL_HEALTH;
            inventory = 0;
        }
    }
}

void main(void)
{
    vdp_init();
    for (;;) {
        show_logo();
        while (!show_title())
            play_demo();
        play_game();
    }
}
