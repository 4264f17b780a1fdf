/* Sixteen slots, each a pair of hardware sprites. There are more cels than the VDP has patterns,
 * so a slot owns two patterns, and a cel is sent to them when the slot changes. */
#include "keep.h"

#define COLOUR_TABLE 0x7400
#define ATTRIBUTE_TABLE 0x7600
#define PATTERN_TABLE 0x7800
#define OFF_SCREEN 217
#define NO_CEL 0xFF

typedef struct {
    u8 y, x, pattern, unused;
} Attributes;

static Attributes attributes[SLOTS * 2];
static u8 loaded[SLOTS], two_layers[CELS];
static u8 stale[SLOTS * 2], stale_count;
static u8 mirrored[CELS][64];

static u8 reversed(u8 bits)
{
    static const u8 nibbles[] = {0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15};
    return nibbles[bits & 15] << 4 | nibbles[bits >> 4];
}

void sprites_init(void)
{
    for (u8 cel = 0; cel < CELS; cel++) {
        const u8 *patterns = cels[cel].patterns;
        u8 *mirror = mirrored[cel];
        for (u8 i = 0; i < 64; i++)
            mirror[i ^ 16] = reversed(*patterns++);
        two_layers[cel] = cels[cel].layers == 2;
    }
    for (u8 i = 0; i < SLOTS * 2; i++) {
        attributes[i].pattern = i * 4;
        loaded[i >> 1] = NO_CEL;
    }
    hide_all();
    flush_sprites();
}

void show(u8 slot, u8 cel, u8 x, u8 y)
{
    u8 *entry = (u8 *)attributes + (u8)(slot << 3);
    x -= 8;
    y -= 17; /* the VDP draws a sprite one line below its y */
    /* Out of the HUD, and clear of y = 216, which ends the VDP's list. */
    if (y < 23 || y > 211 || x > 247)
        y = OFF_SCREEN;
    *entry++ = y;
    *entry = x;
    entry += 3;
    /* An empty layer would still count towards the limit of eight sprites on a line. */
    *entry++ = two_layers[(u8)(cel & ~MIRRORED)] ? y : OFF_SCREEN;
    *entry = x;
    if (loaded[slot] != cel) {
        loaded[slot] = cel;
        stale[stale_count++] = slot;
    }
}

void hide(u8 slot)
{
    u8 *entry = (u8 *)attributes + (u8)(slot << 3);
    entry[0] = entry[sizeof(Attributes)] = OFF_SCREEN;
}

void hide_all(void)
{
    for (u8 slot = 0; slot < SLOTS; slot++)
        hide(slot);
}

static void send_cel(u8 slot)
{
    u8 number = loaded[slot] & ~MIRRORED;
    const Cel *cel = &cels[number];
    vram_seek(PATTERN_TABLE + slot * 64);
    vram_write(64, loaded[slot] & MIRRORED ? mirrored[number] : cel->patterns);
    vram_seek(COLOUR_TABLE + slot * 32);
    vram_write(32, cel->colours);
}

void flush_sprites(void)
{
    vram_seek(ATTRIBUTE_TABLE);
    vram_write(sizeof attributes, (const u8 *)attributes);
    for (u8 i = 0; i < stale_count; i++)
        send_cel(stale[i]);
    stale_count = 0;
}
