/* The PSG: a tune on channel A, its bass on B, and effects on C. */
#include "keep.h"

__sfr __at(0xA0) psg_register;
__sfr __at(0xA1) psg_write;

enum { TONE_A = 0, TONE_B = 2, TONE_C = 4, NOISE = 6, MIXER = 7, VOLUME_A, VOLUME_B, VOLUME_C };
enum { MIX_TONE = 0xB8, MIX_NOISE = 0x9C };
enum { HOLD, A3, BB3, CS4, D4, E4, F4, G4, A4, BB4, C5, CS5, D5, E5, F5, C4 };

#define FRAMES_A_NOTE 11

static const u16 periods[] = {0, 508, 480, 404, 381, 339, 320, 285, 254, 240, 214, 202, 190, 170, 160, 428};

static const u8 tune[64] = {
    D4,  HOLD, A4,  G4,   A4,  HOLD, F4,  D4,   E4,  G4,   C5,  HOLD, BB4, A4,   G4, HOLD,
    F4,  HOLD, BB4, A4,   BB4, D5,   F4,  G4,   A4,  HOLD, E4,  F4,   E4,  CS4,  A3, HOLD,
    D5,  HOLD, A4,  D5,   F5,  E5,   D5,  A4,   C5,  HOLD, G4,  C5,   E5,  HOLD, C5, G4,
    BB4, D5,   BB4, G4,   F4,  G4,   BB4, HOLD, A4,  CS5,  E5,  CS5,  A4,  HOLD, E4, HOLD,
};
static const u8 bass[4] = {D4, C4, BB3, A3};

typedef struct {
    u8 frames, mixer;
    u16 period;
    s8 slide;
} Effect;

/* In the order of SOUND_*, which is also their priority. */
static const Effect effects[] = {
    {8, MIX_NOISE, 4, 2},    {12, MIX_NOISE, 30, -1}, {10, MIX_TONE, 300, 60}, {18, MIX_TONE, 700, 40},
    {12, MIX_TONE, 140, -6}, {30, MIX_TONE, 200, -5}, {50, MIX_TONE, 1500, -9}, {90, MIX_TONE, 200, 14},
};

static Effect effect;
static u8 playing, note, note_age, tune_volume;

static void set(u8 number, u8 value)
{
    psg_register = number;
    psg_write = value;
}

static void set_tone(u8 channel, u16 period)
{
    set(channel, period);
    set(channel + 1, period >> 8);
}

void play_sound(u8 sound)
{
    if (effect.frames && sound < playing)
        return;
    playing = sound;
    effect = effects[sound];
}

void start_music(void)
{
    note = note_age = 0;
    mode |= MODE_MUSIC;
}

static void update_music(void)
{
    if (!note_age) {
        if (tune[note] != HOLD) {
            set_tone(TONE_A, periods[tune[note]]);
            tune_volume = 11;
        }
        set_tone(TONE_B, periods[bass[note >> 3 & 3]] << (note & 1 ? 1 : 2));
        note = (note + 1) & (sizeof tune - 1);
    }
    if (++note_age == FRAMES_A_NOTE)
        note_age = 0;
    if (!(note_age & 3) && tune_volume)
        tune_volume--;
    set(VOLUME_A, tune_volume);
    set(VOLUME_B, 11 - (note_age >> 1));
}

void update_sound(void)
{
    if (mode & MODE_MUSIC) {
        update_music();
    } else {
        set(VOLUME_A, 0);
        set(VOLUME_B, 0);
    }
    if (!effect.frames) {
        set(MIXER, MIX_TONE);
        set(VOLUME_C, 0);
        return;
    }
    effect.frames--;
    effect.period += effect.slide;
    set(MIXER, effect.mixer);
    set(NOISE, effect.period & 31);
    set_tone(TONE_C, effect.period);
    set(VOLUME_C, effect.frames > 6 ? 13 : effect.frames + 6);
}
