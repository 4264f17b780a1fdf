/* The variables at fixed addresses. Game files depend on these, so they never move. */
#ifndef RAM_H
#define RAM_H

#include <stdbool.h>

typedef unsigned char u8;
typedef signed char s8;
typedef unsigned int u16;

enum {
    STATE_LOGO, STATE_TITLE, STATE_DEMO, STATE_INTRO, STATE_STAGE_START, STATE_PLAYING,
    STATE_LIFE_LOST, STATE_GAME_OVER, STATE_BOSS_CLEARED, STATE_ROOM_CHANGE, STATE_ENTERING_KEEP
};
enum { MODE_MUSIC = 0x01, MODE_REAL_GAME = 0x08 };
enum { POSE_GROUND, POSE_JUMP, POSE_CROUCH, POSE_STAIRS, POSE_FALL, POSE_HURT, POSE_DYING };
enum { FACING_RIGHT, FACING_LEFT };
enum { HAS_CHAIN = 0x01, HAS_KEY = 0x04, HAS_AMULET = 0x10, HAS_EATEN = 0x40 };
enum { SIGN_UNSEEN, SIGN_LEFT, SIGN_RIGHT };
enum { PROP_CANDLE = 1, PROP_BLOCK };
enum { ITEM_NONE, ITEM_GEM, ITEM_MEAT, ITEM_CHAIN, ITEM_AMULET, ITEM_KEY, ITEM_ORB };
enum {
    ENEMY_NONE, ENEMY_GHOUL, ENEMY_BAT, ENEMY_SKELETON, ENEMY_WISP, ENEMY_FIREBALL, ENEMY_SMOKE,
    ENEMY_GARGOYLE, ENEMY_WARDEN
};

#define PROPS 8
#define ITEMS 4
#define ENEMIES 4
#define PLATFORMS 2
#define FULL_HEALTH 32
#define FULL_BOSS_HEALTH 128

/* Every position is in screen pixels: x is the middle of a thing, y is the line below its feet. */
typedef struct {
    u8 present, x, y, kind, content, unused[3];
} Prop;

typedef struct {
    u8 present, x, y, id, unused[4];
} Item;

typedef struct {
    u8 type, x, y, health, facing, phase, timer, stun;
    u8 home_type, home_x, home_y;
    u8 wait;    /* until it comes again, in pairs of frames */
    u8 becomes; /* what is left when smoke clears */
    u8 unused[3];
} Enemy;

typedef struct {
    u8 present, x, y; /* y is the top, where the hero's feet are */
    u8 facing, pause, left_end, right_end;
    u8 pace; /* it moves on frames where (clock & pace) is 0 */
} Platform;

volatile __at(0xD200) u8 state;
__at(0xD201) u8 clock;
__at(0xD203) u8 mode;
__at(0xD210) u8 score[3];
volatile __at(0xD214) u8 lives;
__at(0xD215) u8 health;
__at(0xD216) u8 inventory;
__at(0xD218) u8 stage;
__at(0xD219) u8 room;
__at(0xD21A) u8 sign;
__at(0xD21B) u8 ending;
__at(0xD21C) u8 boss_present;
__at(0xD21D) u8 boss_health;
__at(0xD220) u8 pose;
__at(0xD221) u8 hero_x;
__at(0xD222) u8 hero_y;
__at(0xD223) u8 facing;
__at(0xD224) u8 whip_timer;
__at(0xD225) u8 mercy_timer;
__at(0xD240) Prop props[PROPS];
__at(0xD280) Item items[ITEMS];
__at(0xD2C0) Enemy enemies[ENEMIES];
__at(0xD300) Platform platforms[PLATFORMS];

/* The room's terrain, one byte for each 16 x 16 cell of the screen. */
__at(0xD400) u8 cells[256];

#endif
