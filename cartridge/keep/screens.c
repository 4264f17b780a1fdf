/* Everything that is shown outside a room. */
#include "keep.h"

#define LOGO_FRAMES 120
#define TITLE_FRAMES 420
#define PROMPT_Y 92

void clear_screen(void)
{
    hide_all();
    next_frame();
    fill(0, 0, 256, 212, BLACK);
}

void show_logo(void)
{
    state = STATE_LOGO;
    mode = 0;
    clear_screen();
    print_large(58, 88, "OPENMSX-RL", 2, WHITE);
    /* The pose is free here, so it counts the steps of the rule that grows under the name. */
    pose = 0;
    for (u8 frame = 0; frame < LOGO_FRAMES && !start_pressed; frame++) {
        if (pose < 6 && !(frame & 3)) {
            pose++;
            fill(128 - 12 * pose, 108, 24 * pose, 2, RED);
        }
        next_frame();
    }
}

static void draw_keep(void)
{
    static const u8 skyline[] = {12, 12, 7, 8, 7, 10, 9, 9, 9, 9, 10, 7, 8, 7, 12, 12};
    set_palette(WALL_DARK, 6, stages[1].palette);
    for (u8 column = 0; column < 16; column++)
        for (u8 row = skyline[column]; row < 13; row++)
            draw_tile(stages[1].theme + 2, row << 4 | column);
    overlay_tile(TILE_WINDOW, 0x93);
    overlay_tile(TILE_WINDOW, 0x9C);
    for (u8 cell = 0xA7; cell <= 0xA8; cell++) {
        draw_tile(TILE_DOOR_TOP, cell);
        draw_tile(TILE_DOOR_BOTTOM, cell + 16);
    }
}

/* True if the player started a game, false if the title timed out. */
bool show_title(void)
{
    state = STATE_TITLE;
    clear_screen();
    draw_keep();
    print_large(TITLE_X + 2, 28, TITLE, 6, RED);
    print_large(TITLE_X, 24, TITLE, 6, GOLD);
    start_music();
    for (u16 frame = 0; frame < TITLE_FRAMES; frame++) {
        if (!(frame & 31))
            print_centred(PROMPT_Y, frame & 32 ? "           " : "PRESS SPACE");
        show(SLOT_ENEMIES, clock & 8 ? CEL_BAT : CEL_BAT_FLAP, clock, 126);
        next_frame();
        if (start_pressed)
            return true;
    }
    return false;
}

void show_intro(void)
{
    mode = MODE_REAL_GAME;
    state = STATE_INTRO;
    play_sound(SOUND_KEY);
    clear_screen();
    print_centred(88, INTRO_LINE_1);
    print_centred(108, INTRO_LINE_2);
    wait_frames(100);
}

static void show_result(const char *heading)
{
    clear_screen();
    print_centred(48, heading);
    print(80, 72, "SCORE");
    print_score(128, 72);
}

void show_game_over(void)
{
    state = STATE_GAME_OVER;
    show_result("GAME OVER");
    wait_frames(180);
}

void show_ending(void)
{
    ending = true;
    state = STATE_PLAYING;
    show_result(ENDING_LINE);
    draw_keep();
    start_music();
    place_hero(88, FLOOR_Y);
    hero_y = 160;
    whip_out = false;
    draw_hero(false);
    wait_frames(240);
    print_centred(96, "THE END");
    wait_frames(240);
    wait_frames(240);
    ending = false;
}
