/* What each source file offers to the others. */
#ifndef CATCH_H
#define CATCH_H

typedef unsigned char u8;
typedef unsigned int u16;

enum { SPRITE_BASKET_LEFT, SPRITE_BASKET_RIGHT, SPRITE_FRUIT };

/* start.s */
void wait_vblank(void);
u8 random(void);

/* screen.c. Columns and rows count 8 x 8 cells; x and y are a sprite's middle, in pixels. */
void screen_init(void);
void draw_orchard(void);
void print(u8 column, u8 row, const char *text);
void print_bcd(u8 column, u8 row, u8 digits);
void show_basket(u8 x, u8 y);
void show_fruit(u8 kind, u8 x, u8 y);
void hide_fruit(void);

#endif
