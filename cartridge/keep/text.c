/* Lettering. */
#include "keep.h"

void print(u8 x, u8 y, const char *text)
{
    for (; *text; x += 8)
        draw_glyph(*text++, x, y);
}

void print_centred(u8 y, const char *text)
{
    u8 x = 128;
    for (const char *letter = text; *letter; letter++)
        x -= 4;
    print(x, y, text);
}

void print_large(u8 x, u8 y, const char *text, u8 scale, u8 colour)
{
    for (; *text; text++, x += 7 * scale) {
        const u8 *rows = font[glyph_of[(u8)(*text - ' ')]];
        for (u8 row = 0, top = y; row < 8; row++, top += scale)
            for (u8 bits = rows[row], left = x; bits; bits <<= 1, left += scale)
                if (bits & 0x80)
                    fill(left, top, scale, scale, colour);
    }
}

void print_score(u8 x, u8 y)
{
    for (u8 i = sizeof score; i--; x += 16) {
        draw_glyph('0' + (score[i] >> 4), x, y);
        draw_glyph('0' + (score[i] & 15), x + 8, y);
    }
}
