# A scrolling platform game whose levels are generated. The addresses are those of commit 431422d, built with Glass.

format 1
title XSpelunker
author "Santiago Ontañón"
license GPL-3.0
homepage https://github.com/santiontanon/xspelunker
rom abdda006d35b11c5bdedd17cc9367bb5a113bf8d
stages 0 11

# 0 intro, 1 title, 2 between levels or game over, 3 playing, 5 ending
variable state 0xC0BB
# The state is 4 for less than a frame.
event over write 0xC0BB {value == 4}
variable section 0xC073
variable level 0xC074
variable tile_y 0xD5F0
variable pixel_y 0xD5F1
variable tile_x 0xD5F2
variable pixel_x 0xD5F3
# 0 to 3 standing or crouching, 6 and 7 walking, 10 and 11 climbing, 12 and 13 swimming, 22 and 23 dead
variable pose 0xD5F4
variable health 0xC062
variable item 0xC058
variable scroll_row 0xD66D
variable scroll_column 0xD66E
table slots 0xC063 8 2 {kind 0 amount 1}
# Bombs and ropes, without which some levels have no way out.
sum tools slots {kind == 1 || kind == 2 ? amount : 0}
derive stage {section * 4 + level} -when {section < 3} -confirm 1
derive x {tile_x * 8 + pixel_x}
derive y {tile_y * 8 + pixel_y}
derive scroll_x {scroll_column * 8}
derive scroll_y {scroll_row * 8}
scroll scroll_x scroll_y 0 26 256 176

start {state == 3} -confirm 60 -tap SPACE -script {
    tap SPACE until {state == 1}
    # The level depends on how long the title is shown.
    wait 0 400
}
in_game {state >= 2 && state <= 5}
playing {state == 3}
dying {over || state == 3 && pose >= 22}
steady {pose <= 3 || pose == 6 || pose == 7 || pose >= 10 && pose <= 13}
end game_over {over}
goal {state == 5}

resources {health tools}

action NOOP {}
action RIGHT {RIGHT}
action LEFT {LEFT}
action UP {UP}
action DOWN {DOWN}
action USE {SPACE}
action NEXT_ITEM {M}
action RIGHT_JUMP {RIGHT UP}
action LEFT_JUMP {LEFT UP}
action RIGHT_USE {RIGHT SPACE}
action LEFT_USE {LEFT SPACE}
action UP_USE {UP SPACE}
action DOWN_USE {DOWN SPACE}
buttons {SPACE M}
