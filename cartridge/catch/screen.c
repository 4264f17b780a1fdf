/* SCREEN 2, with 16 x 16 mode-1 sprites. */
#include "catch.h"

#include "assets.h"

__sfr __at(0x98) vdp_data;
__sfr __at(0x99) vdp_control;

#define PATTERNS 0x0000
#define NAMES 0x1800
#define ATTRIBUTES 0x1B00
#define COLOURS 0x2000
#define SPRITE_PATTERNS 0x3800
#define THIRD 0x0800
#define FIRST_PICTURE 128 /* the character at which pictures start, four characters each */
#define OFF_SCREEN 200
#define LAST_SPRITE 208

enum { BLACK = 1, LIGHT_GREEN = 3, LIGHT_YELLOW = 11, DARK_GREEN = 12, WHITE = 15 };
#define ON_BLACK(colour) ((u8)((colour) * 16u + BLACK))

static void seek(u16 address)
{
    vdp_control = address;
    vdp_control = address >> 8 | 0x40;
}

/* A call for each byte keeps writes slow enough for an MSX1's VDP. */
static void put(u8 value)
{
    vdp_data = value;
}

static void copy(u16 address, const u8 *source, u16 count)
{
    for (seek(address); count; count--)
        put(*source++);
}

static void fill(u16 address, u8 value, u16 count)
{
    for (seek(address); count; count--)
        put(value);
}

static void set_register(u8 number, u8 value)
{
    vdp_control = value;
    vdp_control = number | 0x80;
}

void screen_init(void)
{
    static const u8 registers[] = {0x02, 0xA2, 0x06, 0xFF, 0x03, 0x36, 0x07, BLACK};
    for (u8 number = 0; number < sizeof registers; number++)
        set_register(number, registers[number]);
    for (u16 third = 0; third < 3 * THIRD; third += THIRD) {
        copy(PATTERNS + third + ' ' * 8, font, sizeof font);
        copy(PATTERNS + third + FIRST_PICTURE * 8, pictures, sizeof pictures);
        fill(COLOURS + third, ON_BLACK(WHITE), FIRST_PICTURE * 8);
        fill(COLOURS + third + FIRST_PICTURE * 8, ON_BLACK(DARK_GREEN), sizeof pictures);
    }
    copy(SPRITE_PATTERNS, pictures, sizeof pictures);
    fill(ATTRIBUTES, OFF_SCREEN, 4 * (SPRITE_FRUIT + 1));
    put(LAST_SPRITE);
    draw_orchard();
    set_register(1, 0xE2);
}

static void draw_band(u8 row, u8 picture)
{
    seek(NAMES + row * 32);
    for (u8 cell = 0; cell < 64; cell++)
        put(FIRST_PICTURE + picture * 4 + (cell & 1) * 2 + cell / 32);
}

void draw_orchard(void)
{
    fill(NAMES, ' ', 32 * 24);
    draw_band(1, PICTURE_LEAVES);
    draw_band(22, PICTURE_GRASS);
}

void print(u8 column, u8 row, const char *text)
{
    for (seek(NAMES + row * 32 + column); *text; text++)
        put(*text);
}

void print_bcd(u8 column, u8 row, u8 digits)
{
    seek(NAMES + row * 32 + column);
    put('0' + (digits >> 4));
    put('0' + (digits & 15));
}

static void show(u8 sprite, u8 picture, u8 colour, u8 x, u8 y)
{
    seek(ATTRIBUTES + sprite * 4);
    put(y - 9); /* the VDP draws a sprite one line below its y */
    put(x - 8);
    put(picture * 4);
    put(colour);
}

void show_basket(u8 x, u8 y)
{
    show(SPRITE_BASKET_LEFT, PICTURE_BASKET, WHITE, x - 8, y);
    show(SPRITE_BASKET_RIGHT, PICTURE_BASKET_MIRRORED, WHITE, x + 8, y);
}

void show_fruit(u8 kind, u8 x, u8 y)
{
    show(SPRITE_FRUIT, PICTURE_APPLE + kind, kind ? LIGHT_YELLOW : LIGHT_GREEN, x, y);
}

void hide_fruit(void)
{
    fill(ATTRIBUTES + SPRITE_FRUIT * 4, OFF_SCREEN, 1);
}
