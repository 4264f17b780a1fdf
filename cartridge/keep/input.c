/* The cursor keys and Space, and the joystick in port 1. */
#include "keep.h"

__sfr __at(0xA0) psg_register;
__sfr __at(0xA1) psg_write;
__sfr __at(0xA2) psg_read;
__sfr __at(0xA9) keyboard_columns;
__sfr __at(0xAA) keyboard_row;

u8 held, pressed;
bool start_pressed;
static u8 before;

static u8 read_joystick(void)
{
    static const u8 meanings[] = {KEY_UP, KEY_DOWN, KEY_LEFT, KEY_RIGHT, KEY_WHIP, KEY_JUMP};
    u8 keys = 0, lines;
    psg_register = 15;
    psg_write = (psg_read & 0x80) | 0x0F;
    psg_register = 14;
    lines = ~psg_read & 0x3F;
    for (const u8 *meaning = meanings; lines; lines >>= 1, meaning++)
        if (lines & 1)
            keys |= *meaning;
    return keys;
}

void read_input(void)
{
    keyboard_row = (keyboard_row & 0xF0) | 8;
    held = ~keyboard_columns & (KEY_WHIP | KEY_LEFT | KEY_UP | KEY_DOWN | KEY_RIGHT);
    held |= read_joystick();
    pressed = held & ~before;
    before = held;
    start_pressed = pressed & KEY_WHIP;
}
