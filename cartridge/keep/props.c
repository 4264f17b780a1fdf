/* Candles and breakable blocks, and the items that come out of them. */
#include "keep.h"

#define MEAT_HEALTH 12

bool orb_taken;

static const u8 item_tiles[] = {
    0, TILE_GEM, TILE_MEAT, TILE_CHAIN, TILE_AMULET, TILE_KEY, TILE_ORB,
#ifdef CRYPT
    TILE_SMALL_KEY, TILE_CROSS,
#endif
};
static const u8 item_bits[] = {
    0, 0, HAS_EATEN, HAS_CHAIN, HAS_AMULET, HAS_KEY, 0,
#ifdef CRYPT
    HAS_SMALL_KEY, HAS_CROSS,
#endif
};

void add_prop(const Thing *thing)
{
    Prop *prop = props;
    while (prop->present)
        prop++;
    prop->x = thing->x;
    prop->y = thing->y;
    prop->kind = thing->kind;
    prop->content = thing->detail;
    prop->present = true;
    cells[CELL(prop->x, prop->y - 1)] = prop->kind == PROP_BLOCK ? SOLID | BLOCK : CANDLE;
#ifdef CRYPT
    if (prop->kind >= PROP_CHEST)
        cells[CELL(prop->x, prop->y - 1)] = prop->kind == PROP_CHEST ? CHEST : VENDOR;
#endif
}

void add_item(u8 id, u8 x, u8 y)
{
    if (id == ITEM_NONE || inventory & item_bits[id])
        return;
#ifdef CRYPT
    if (id == ITEM_SMALL_KEY && inventory & HAS_CROSS)
        return;
#endif
    for (Item *item = items; item < items + ITEMS; item++)
        if (!item->present) {
            item->x = x;
            item->y = y;
            item->id = id;
            item->present = true;
            return;
        }
}

static void draw_item(const Item *item)
{
    overlay_tile(item_tiles[item->id], CELL(item->x, item->y - 1));
}

void draw_items(void)
{
    for (const Item *item = items; item < items + ITEMS; item++)
        if (item->present)
            draw_item(item);
}

void break_prop(Prop *prop)
{
    u8 cell = CELL(prop->x, prop->y - 1);
    prop->present = false;
    cells[cell] = AIR;
    draw_cell(cell);
    add_item(prop->content, prop->x, prop->y);
    draw_items();
    add_score(inventory & HAS_AMULET ? 0x200 : 0x100);
    play_sound(SOUND_BREAK);
}

static void take_item(Item *item)
{
    item->present = false;
    draw_cell(CELL(item->x, item->y - 1));
    inventory |= item_bits[item->id];
#ifdef CRYPT
    if (item->id == ITEM_GEM && gem_count < MAX_GEM_COUNT)
        gem_count++;
#endif
    if (item->id == ITEM_MEAT)
        health = health < FULL_HEALTH - MEAT_HEALTH ? health + MEAT_HEALTH : FULL_HEALTH;
    if (item->id == ITEM_ORB) {
        health = FULL_HEALTH;
        orb_taken = true;
    }
    add_score(item->id >= ITEM_KEY ? 0x1000 : 0x500);
    play_sound(item->id >= ITEM_KEY ? SOUND_KEY : SOUND_ITEM);
}

static void update_item(Item *item)
{
    u8 below = CELL(item->x, item->y);
    if (health && touches_hero(item->x, item->y - 8, 12, 8)) {
        take_item(item);
    } else if (!(clock & 4) && item->y < FLOOR_Y && !(cells[below] & SOLID)) {
        draw_cell(below - 16);
        item->y += 16;
        draw_item(item);
    }
}

/* Half of the props and a quarter of the items a frame, to keep the frame short. */
void update_props(void)
{
    Item *item = &items[clock & (ITEMS - 1)];
    if (item->present)
        update_item(item);
#ifdef CRYPT
    update_touch_prop(&props[clock & (PROPS - 1)]);
#endif
    if (!whip_out)
        return;
    for (Prop *prop = props + (clock & 1); prop < props + PROPS; prop += 2)
        if (IS_BREAKABLE(prop) && whip_hits(prop->x, prop->y - 8, 7, prop->kind == PROP_BLOCK ? 6 : 9)) {
            break_prop(prop);
            return;
        }
}
