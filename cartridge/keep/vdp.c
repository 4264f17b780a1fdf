/* SCREEN 5. Page 0 is on show; page 1 holds the tiles and the font, for the command engine to copy. */
#include "keep.h"

__sfr __at(0x98) vdp_data;
__sfr __at(0x99) vdp_control;
__sfr __at(0x9A) vdp_palette;
__at(0xFFE8) u8 bios_register_9;

#define TILES_Y 256
#define FONT_Y 288
#define PAGE_1 0x8000
#define LINE_BYTES 128
#define PAL_TIMING 0x02

enum { TRANSPARENT_COPY = 0x98, BYTE_FILL = 0xC0, BYTE_COPY = 0xD0 };

static struct {
    u16 from_x, from_y, to_x, to_y, width, height;
    u8 colour, direction, operation;
} command;

/* Colours 7 to 15, as the VDP takes them: red and blue, then green. */
static const u8 fixed_colours[] = {
    0x77, 7, 0x71, 6, 0x61, 1, 0x74, 5, 0x27, 4, 0x22, 6, 0x51, 3, 0x56, 2, 0x00, 0,
};

static void set_register(u8 number, u8 value)
{
    vdp_control = value;
    vdp_control = number | 0x80;
}

void vram_seek(u16 address)
{
    u8 high = address >> 8;
    vdp_control = high >> 6;
    vdp_control = 14 | 0x80;
    vdp_control = address;
    vdp_control = (high & 0x3F) | 0x40;
}

void set_palette(u8 first, u8 count, const u8 *colours)
{
    set_register(16, first);
    for (count *= 2; count; count--)
        vdp_palette = *colours++;
}

static void load_font(void)
{
    static const u8 pixel_pairs[] = {0, WHITE, WHITE << 4, WHITE << 4 | WHITE};
    for (u8 glyph = 0; glyph < GLYPHS; glyph++)
        for (u8 row = 0; row < 8; row++) {
            u8 bits = font[glyph][row];
            vram_seek((FONT_Y + (glyph >> 5) * 8u + row) * LINE_BYTES + (glyph & 31) * 4);
            for (u8 pair = 4; pair; pair--, bits <<= 2)
                vdp_data = pixel_pairs[bits >> 6];
        }
}

void vdp_init(void)
{
    static const u8 black[] = {0, 0};
    set_register(0, 0x06);
    set_register(1, 0x22);
    set_register(2, 0x1F);
    set_register(5, 0xEF);
    set_register(6, 0x0F);
    set_register(7, BLACK);
    set_register(8, 0x08);
    set_register(9, 0x80 | (bios_register_9 & PAL_TIMING));
    set_register(11, 0);
    set_register(15, 2);
    set_register(23, 0);
    set_palette(BLACK, 1, black);
    set_palette(WHITE, 9, fixed_colours);
    fill(0, 0, 256, 212, BLACK);
    vram_seek(PAGE_1);
    for (u16 done = 0; done < sizeof tile_sheet; done += 256)
        vram_write(0, tile_sheet + done);
    load_font();
    sprites_init();
    set_register(1, 0x62);
}

/* The command engine works in bytes here, so x and width are even. */
void fill(u8 x, u8 y, u16 width, u8 height, u8 colour)
{
    if (!width)
        return;
    command.to_x = x;
    command.to_y = y;
    command.width = width;
    command.height = height;
    command.colour = colour << 4 | colour;
    command.operation = BYTE_FILL;
    vdp_command(&command);
}

static void copy_tile(u8 tile, u8 cell)
{
    command.from_x = (u8)(tile << 4);
    command.from_y = TILES_Y + (tile & 0xF0);
    command.to_x = (u8)(cell << 4);
    command.to_y = cell & 0xF0;
    command.width = command.height = 16;
    vdp_command(&command);
}

void draw_tile(u8 tile, u8 cell)
{
    command.operation = BYTE_COPY;
    copy_tile(tile, cell);
}

void overlay_tile(u8 tile, u8 cell)
{
    command.operation = TRANSPARENT_COPY;
    copy_tile(tile, cell);
}

void draw_glyph(char letter, u8 x, u8 y)
{
    u8 glyph = glyph_of[(u8)(letter - ' ')];
    command.from_x = (u8)(glyph << 3);
    command.from_y = glyph & 32 ? FONT_Y + 8 : FONT_Y;
    command.to_x = x;
    command.to_y = y;
    command.width = command.height = 8;
    command.operation = BYTE_COPY;
    vdp_command(&command);
}
