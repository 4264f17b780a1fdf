/* The work between one frame and the next, whatever is on the screen. */
#include "keep.h"

void next_frame(void)
{
    update_sound();
    wait_vblank();
    read_input();
    flush_sprites();
    clock++;
}

void wait_frames(u8 count)
{
    while (count--)
        next_frame();
}
