/* Crypt's additions to Keep's engine. keep.h includes this file when CRYPT is defined. */
#ifndef CRYPT_H
#define CRYPT_H

#define TITLE "CRYPT"
#define TITLE_X 24
#define INTRO_LINE_1 "FIVE DOORS LEAD DOWN."
#define INTRO_LINE_2 "THE LICH WAITS BELOW."
#define ENDING_LINE "THE CRYPT IS SEALED AGAIN"
#define IS_BREAKABLE(prop) ((prop)->present && (prop)->kind < PROP_CHEST)
#define CAN_OPEN_DOOR (inventory & HAS_KEY)
/* Fast tracks of 5 and 6 cells then have periods of 128 and 160 frames, which coincide every 640. */
#define PLATFORM_PAUSE_FRAMES 16
#define WEAPON_HALF_LENGTH (inventory & HAS_CROSS ? 4 : 16)
#define MAX_GEM_COUNT 9

/* These continue the enumerations of ram.h and keep.h. */
enum { STATE_SHOP = STATE_ENTERING_KEEP + 1 };
enum { HAS_SMALL_KEY = 0x02, HAS_CROSS = 0x08 };
enum { PROP_CHEST = PROP_BLOCK + 1, PROP_VENDOR };
enum { ITEM_SMALL_KEY = ITEM_ORB + 1, ITEM_CROSS };
enum { ENEMY_LICH = ENEMY_WARDEN + 1 };
enum { CHEST = CANDLE + 1, VENDOR };

/* Game files depend on these addresses. */
__at(0xD217) u8 gem_count;
__at(0xD21E) u8 boss_form;
__at(0xD226) u8 cross_phase;

/* cross.c */
void update_cross(void);
void abandon_cross(void);

/* touch_props.c */
void update_touch_prop(Prop *prop);

/* lich.c */
extern u16 cutscene_timer;
bool update_lich(void);

#endif
