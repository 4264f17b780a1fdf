/* The engine's declarations. Crypt compiles the same sources with CRYPT defined, and adds its own. */
#ifndef KEEP_H
#define KEEP_H

#include "ram.h"

#define ROOM_TOP 32
#define FLOOR_Y 192
#define ROOM_BOTTOM 208
#define ROOM_HEIGHT 176
#define NO_ROOM 0xFF

enum { BLACK, WALL_DARK, WALL_MID, WALL_LIGHT, STONE_DARK, STONE_MID, STONE_LIGHT, WHITE, GOLD, RED };

/* assets.c, which the build writes from art/ and stages/ */
enum { THING_END, THING_PROP, THING_ITEM, THING_ENEMY, THING_PLATFORM, THING_SIGN, THING_FORK };

typedef struct {
    u8 what, x, y, kind, detail;
} Thing;

typedef struct {
    u8 left, right, above, below;
    const u8 *terrain; /* runs: length - 1 in the high four bits, terrain in the low four */
    const Thing *things;
} Room;

typedef struct {
    const char *name;
    const Room *rooms;
    u8 start_room, start_x, start_y, boss_room;
    u8 theme;       /* the first of three tiles: wall, worn wall, stone */
    u8 palette[12]; /* colours 1 to 6 */
} Stage;

/* A 16 x 16 picture made of two hardware sprites. */
typedef struct {
    u8 patterns[64], colours[32], layers;
} Cel;

#include "assets.h"

/* start.s */
void wait_vblank(void);
u8 random(void);
void vram_write(u8 count, const u8 *source);
void vdp_command(const void *registers);

/* vdp.c */
void vdp_init(void);
void vram_seek(u16 address);
void set_palette(u8 first, u8 count, const u8 *colours);
void fill(u8 x, u8 y, u16 width, u8 height, u8 colour);
void draw_tile(u8 tile, u8 cell);
void overlay_tile(u8 tile, u8 cell);
void draw_glyph(char letter, u8 x, u8 y);

/* text.c */
void print(u8 x, u8 y, const char *text);
void print_centred(u8 y, const char *text);
void print_large(u8 x, u8 y, const char *text, u8 scale, u8 colour);
void print_score(u8 x, u8 y);

/* sprites.c */
enum { SLOT_HERO = 0, SLOT_ENEMIES = 2, SLOT_PLATFORMS = 10, SLOT_WHIP = 14, SLOTS = 16 };
#define MIRRORED 0x80
#define TURNED(cel, way) ((way) ? (cel) | MIRRORED : (cel))
void sprites_init(void);
void show(u8 slot, u8 cel, u8 x, u8 y);
void hide(u8 slot);
void hide_all(void);
void flush_sprites(void);

/* input.c */
enum { KEY_WHIP = 0x01, KEY_JUMP = 0x02, KEY_LEFT = 0x10, KEY_UP = 0x20, KEY_DOWN = 0x40, KEY_RIGHT = 0x80 };
extern u8 held, pressed;
extern bool start_pressed;
void read_input(void);

/* sound.c */
enum { SOUND_WHIP, SOUND_BREAK, SOUND_HIT, SOUND_HURT, SOUND_ITEM, SOUND_KEY, SOUND_DOOR, SOUND_DEATH };
void play_sound(u8 sound);
void start_music(void);
void update_sound(void);

/* frame.c */
void next_frame(void);
void wait_frames(u8 count);

/* hud.c */
void draw_hud(void);
void update_hud(void);
void add_score(u16 bcd);

/* room.c */
enum {
    AIR, STONE, STAIRS_RIGHT, STAIRS_LEFT, LANDING_RIGHT, LANDING_LEFT, ROCK, DOOR_TOP, DOOR_BOTTOM,
    PILLAR, WINDOW, SPIKES, BLOCK, CANDLE
};
enum { TERRAIN = 0x0F, RISES_LEFT = 0x20, RISES_RIGHT = 0x40, SOLID = 0x80 };
#define CELL(x, y) ((u8)(((u8)(y) & 0xF0) | ((u8)(x) >> 4)))
extern const Stage *this_stage;
extern const Room *this_room;
extern bool at_fork;
void draw_cell(u8 cell);
void enter_room(void);

/* props.c */
extern bool orb_taken;
void add_prop(const Thing *thing);
void add_item(u8 id, u8 x, u8 y);
void draw_items(void);
void break_prop(Prop *prop);
void update_props(void);

/* hero.c */
enum { EXIT_NONE, EXIT_LEFT, EXIT_RIGHT, EXIT_UP, EXIT_DOWN };
extern u8 hero_exit;
void place_hero(u8 x, u8 y);
u8 cell_ahead(u8 height);
void push_hero(u8 way);
bool on_solid_ground(void);
void hurt_hero(u8 damage, u8 from_x);
void update_hero(void);
void draw_hero(bool walking);

/* combat.c */
#define WHIP_FRAMES 16
#define WHIP_UNROLLS 12 /* whip_timer counts down, and the lash is out from here on */
extern bool whip_out;
extern u8 whip_x, whip_y;
u8 distance(u8 a, u8 b);
void update_whip(void);
bool whip_hits(u8 x, u8 middle_y, u8 half_width, u8 half_height);
bool touches_hero(u8 x, u8 middle_y, u8 half_width, u8 half_height);

/* enemies.c */
void add_enemy(const Thing *thing);
void throw_fireball(u8 x, u8 y, u8 way);
void update_enemies(void);

/* boss.c */
void add_boss(const Thing *thing);
void draw_boss(u8 top, u8 bottom);
bool update_boss(void);

/* platforms.c */
void add_platform(const Thing *thing);
bool platform_under_hero(u8 y);
void update_platforms(void);

/* play.c */
enum { OUTCOME_NONE, OUTCOME_DIED, OUTCOME_CLEARED, OUTCOME_DEMO_OVER };
void begin_stage(void);
u8 play_stage(void);

/* demo.c */
void play_demo(void);
bool steer_demo(void);

/* screens.c */
void clear_screen(void);
void show_logo(void);
bool show_title(void);
void show_intro(void);
void show_game_over(void);
void show_ending(void);

#ifdef CRYPT
#include "crypt.h"
#else
#define TITLE "KEEP"
#define TITLE_X 46
#define INTRO_LINE_1 "SIX DOORS. SIX KEYS."
#define INTRO_LINE_2 "THE WARDEN HOLDS THE DAWN."
#define ENDING_LINE "DAWN RETURNS TO THE KEEP."
#define IS_BREAKABLE(prop) ((prop)->present)
#define CAN_OPEN_DOOR (inventory & HAS_KEY || !stage)
#define PLATFORM_PAUSE_FRAMES 50
#define WEAPON_HALF_LENGTH 16
#endif

#endif
