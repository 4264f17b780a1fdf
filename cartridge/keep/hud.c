/* Rows 0 to 31: score, stage, lives, the two health bars and the key. */
#include "keep.h"

#define BAR_X 48
#define BAR_WIDTH 128
#define KEY_CELL 0x1C

static u8 shown_health, shown_boss_health, shown_inventory;
static bool score_changed;

static void draw_bar(u8 y, u8 width, u8 colour)
{
    fill(BAR_X, y, width, 6, colour);
    fill(BAR_X + width, y, BAR_WIDTH - width, 6, WALL_DARK);
}

static void draw_inventory(void)
{
    fill(184, 14, 72, 18, BLACK);
    if (inventory & HAS_KEY) {
        fill(184, 14, 32, 18, GOLD);
        draw_tile(TILE_KEY, KEY_CELL);
    }
    if (inventory & HAS_CHAIN)
        draw_tile(TILE_CHAIN, KEY_CELL + 2);
    if (inventory & HAS_AMULET)
        draw_tile(TILE_AMULET, KEY_CELL + 3);
#ifdef CRYPT
    if (inventory & (HAS_SMALL_KEY | HAS_CROSS))
        draw_tile(inventory & HAS_CROSS ? TILE_CROSS : TILE_SMALL_KEY, KEY_CELL + 3);
#endif
}

void draw_hud(void)
{
    print(8, 3, "SCORE         STAGE    LIVES");
    draw_glyph('0' + stage, 168, 3);
    draw_glyph('0' + lives, 240, 3);
    print(8, 13, "HERO");
    print(8, 22, "FOE");
    shown_health = shown_boss_health = shown_inventory = 0xFF;
    score_changed = true;
    for (u8 part = 0; part < 4; part++)
        update_hud();
}

/* One part a call, to keep the frame short. */
void update_hud(void)
{
    if (shown_inventory != inventory) {
        shown_inventory = inventory;
        draw_inventory();
    } else if (shown_health != health) {
        shown_health = health;
        draw_bar(14, health * 4, GOLD);
    } else if (shown_boss_health != boss_health) {
        shown_boss_health = boss_health;
        draw_bar(23, boss_health, RED);
    } else if (score_changed) {
        score_changed = false;
        print_score(56, 3);
    }
}

static void add_bcd(u16 bcd) __naked
{
    (void)bcd;
    __asm
        ex de, hl
        ld hl, #_score
        ld a, (hl)
        add a, e
        daa
        ld e, a
        inc hl
        ld a, (hl)
        adc a, d
        daa
        ld d, a
        inc hl
        ld a, (hl)
        adc a, #0
        daa
        ret c
        ld (_score), de
        ld (hl), a
        ret
    __endasm;
}

void add_score(u16 bcd)
{
    add_bcd(bcd);
    score_changed = true;
}
