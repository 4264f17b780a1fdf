/* Catch: move the basket under the falling fruit. Three misses end the game. */
#include <stdbool.h>

#include "catch.h"

enum { STATE_TITLE, STATE_PLAYING, STATE_GAME_OVER };
enum { KEY_SPACE = 0x01, KEY_LEFT = 0x10, KEY_RIGHT = 0x80 };

/* Game files depend on these addresses, so they never move. */
volatile __at(0xD000) u8 state;
__at(0xD001) u8 lives;
__at(0xD002) u16 score;
__at(0xD004) u8 basket_x;
__at(0xD005) u8 fruit_x;
__at(0xD006) u8 fruit_y;

__sfr __at(0xA9) keyboard_columns;
__sfr __at(0xAA) keyboard_row;

#define BASKET_Y 168
#define BASKET_SPEED 3
#define BASKET_MIN 32
#define BASKET_MAX 224
#define REACH 22 /* between the middles of the basket and of a fruit that it catches */
#define BRANCH_Y 24

static u8 keys;

static void next_frame(void)
{
    wait_vblank();
    keyboard_row = (keyboard_row & 0xF0) | 8;
    keys = ~keyboard_columns;
}

static void print_status(void)
{
    print(1, 0, "SCORE");
    print_bcd(7, 0, score >> 8);
    print_bcd(9, 0, score);
    print(23, 0, "LIVES");
    print_bcd(29, 0, lives);
}

static void add_point(void)
{
    u16 next = score + 1;
    if (score == 0x9999)
        return;
    for (u8 shift = 0; shift < 12; shift += 4)
        if ((next >> shift & 15) == 10)
            next += 6 << shift;
    score = next;
}

static void move_basket(void)
{
    next_frame();
    if (keys & KEY_LEFT && basket_x > BASKET_MIN)
        basket_x -= BASKET_SPEED;
    if (keys & KEY_RIGHT && basket_x < BASKET_MAX)
        basket_x += BASKET_SPEED;
    show_basket(basket_x, BASKET_Y);
}

/* At 2 pixels a frame every fruit can be reached. At 3 and 4 some cannot, so that every game ends. */
static bool drop_fruit(void)
{
    u8 speed = score < 0x30 ? 2 : score < 0x60 ? 3 : 4;
    u8 kind = random() >> 4 & 1;
    fruit_x = 40 + (random() * 11u >> 4);
    for (fruit_y = BRANCH_Y; fruit_y < BASKET_Y - 8; fruit_y += speed) {
        move_basket();
        show_fruit(kind, fruit_x, fruit_y);
    }
    hide_fruit();
    return fruit_x + REACH >= basket_x && fruit_x <= basket_x + REACH;
}

static void show_title(void)
{
    state = STATE_TITLE;
    draw_orchard();
    print(11, 9, "C A T C H");
    print(10, 13, "PRESS SPACE");
    do
        next_frame();
    while (keys & KEY_SPACE);
    do
        next_frame();
    while (!(keys & KEY_SPACE));
}

static void play(void)
{
    score = 0;
    lives = 3;
    basket_x = 128;
    draw_orchard();
    print_status();
    state = STATE_PLAYING;
    while (lives) {
        if (drop_fruit())
            add_point();
        else
            lives--;
        print_status();
    }
    state = STATE_GAME_OVER;
    print(11, 11, "GAME OVER");
    for (u8 frame = 0; frame < 120; frame++)
        next_frame();
}

void main(void)
{
    state = STATE_TITLE;
    score = lives = 0;
    screen_init();
    for (;;) {
        show_title();
        play();
    }
}
