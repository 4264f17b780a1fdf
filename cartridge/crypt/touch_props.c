/* The props that react to contact with the player: the chest, and the vendor with his shop. */
#include "keep.h"

#define CHAIN_PRICE 3 /* gems */
#define SHOP_TOP 48
#define SHOP_HEIGHT 48

static void run_shop(void)
{
    state = STATE_SHOP;
    hide_all();
    fill(0, SHOP_TOP, 256, SHOP_HEIGHT, GOLD);
    fill(2, SHOP_TOP + 2, 252, SHOP_HEIGHT - 4, BLACK);
    print(16, SHOP_TOP + 10, "CHAIN FOR   GEMS. YOU HAVE");
    draw_glyph('0' + CHAIN_PRICE, 96, SHOP_TOP + 10);
    draw_glyph('0' + gem_count, 232, SHOP_TOP + 10);
    print_centred(SHOP_TOP + 30, "SPACE BUYS. DOWN LEAVES.");
    do {
        next_frame();
        if (pressed & KEY_WHIP && gem_count >= CHAIN_PRICE) {
            gem_count -= CHAIN_PRICE;
            inventory |= HAS_CHAIN;
            play_sound(SOUND_KEY);
        }
    } while (!(pressed & KEY_DOWN || inventory & HAS_CHAIN));
    for (u8 cell = SHOP_TOP; cell < SHOP_TOP + SHOP_HEIGHT; cell++)
        draw_cell(cell);
    draw_items();
    state = STATE_PLAYING;
}

void update_touch_prop(Prop *prop)
{
    if (!prop->present || prop->kind < PROP_CHEST || !health)
        return;
    if (prop->kind == PROP_CHEST) {
        if (inventory & HAS_SMALL_KEY && touches_hero(prop->x, prop->y - 8, 8, 8)) {
            inventory &= ~HAS_SMALL_KEY;
            break_prop(prop);
        }
    } else if (prop->content && touches_hero(prop->x, prop->y - 24, 8, 24)) {
        /* The hit box is too tall to jump over. The shop opens once per visit to the room. */
        prop->content = ITEM_NONE;
        if (mode & MODE_REAL_GAME && !(inventory & HAS_CHAIN))
            run_shop();
    }
}
