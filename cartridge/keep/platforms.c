/* Platforms, 32 pixels wide, that shuttle along a track and pause at each end. */
#include "keep.h"

#define HALF_WIDTH 16

void add_platform(const Thing *track)
{
    Platform *platform = platforms[0].present ? &platforms[1] : &platforms[0];
    platform->left_end = track->x + 8;
    platform->right_end = track->x + 16 * track->detail - 24;
    platform->y = track->y - 16;
    platform->pace = track->kind;
    /* It starts at the far end, so that it has to be waited for. */
    platform->facing = hero_x < track->x ? FACING_LEFT : FACING_RIGHT;
    platform->x = platform->facing == FACING_LEFT ? platform->right_end : platform->left_end;
    platform->pause = 2 * PLATFORM_PAUSE_FRAMES;
    platform->present = true;
}

static bool carries(const Platform *platform, u8 y)
{
    return platform->y == y && distance(hero_x, platform->x) < HALF_WIDTH + 4;
}

bool platform_under_hero(u8 y)
{
    return carries(&platforms[0], y) || carries(&platforms[1], y);
}

static void move(Platform *platform)
{
    if (platform->pause) {
        platform->pause--;
        return;
    }
    if (clock & platform->pace)
        return;
    if ((pose == POSE_GROUND || pose == POSE_CROUCH) && carries(platform, hero_y) && !on_solid_ground())
        push_hero(platform->facing);
    platform->x += platform->facing == FACING_LEFT ? -1 : 1;
    if (platform->x == platform->left_end || platform->x == platform->right_end) {
        platform->facing = !platform->facing;
        platform->pause = PLATFORM_PAUSE_FRAMES;
    }
}

void update_platforms(void)
{
    Platform *platform = platforms;
    for (u8 slot = SLOT_PLATFORMS; slot < SLOT_WHIP && platform->present; slot += 2, platform++) {
        move(platform);
        show(slot, CEL_PLATFORM, platform->x - 8, platform->y + 16);
        show(slot + 1, CEL_PLATFORM | MIRRORED, platform->x + 8, platform->y + 16);
    }
}
