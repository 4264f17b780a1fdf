# Isometric rooms and an inventory. The addresses are those of commit 8942931, built in English with MDL.

format 1
title "Westen House"
author "Santiago Ontañón"
license Apache-2.0
homepage https://github.com/santiontanon/westen
rom 22e79b9a17422487f55974d656e21fe4d04ea068

# The game has no state variable.
event new_game execute 0x7726
event game_loop execute 0x77E9
event over execute 0x7B1D
event ending execute 0x4079
variable room 0xEEED
variable iso_x 0xEE6E
variable iso_y 0xEE6F
variable iso_z 0xEE70
variable x 0xEE74
variable y 0xEE75
# 0 standing, 1 walking, 2 jumping, 3 falling, 4 dead
variable pose 0xEE6C
variable health 0xEE76
# Advances with the story.
variable half_days 0xEED6
table slots 0xEEC9 12 1 {item 0}
count items slots {item}
sum item_ids slots {item}
derive height {iso_z / 8}

start {health > 0} -script {
    tap SPACE until {new_game}
    wait until {game_loop}
}
dying {pose == 4}
steady {pose <= 1}
end game_over {over}
goal {ending}

reward half_days_rise 5

progress {half_days}
place {height}
inventory {items item_ids}
resources {health}

action NOOP {}
action RIGHT {RIGHT}
action LEFT {LEFT}
action UP {UP}
action DOWN {DOWN}
action JUMP {SPACE}
action RIGHT_JUMP {RIGHT SPACE}
action LEFT_JUMP {LEFT SPACE}
action UP_JUMP {UP SPACE}
action DOWN_JUMP {DOWN SPACE}
# While M is held, the cursor keys select an item and Space uses it.
action NEXT_ITEM {M RIGHT}
action PREVIOUS_ITEM {M LEFT}
action ITEM_ABOVE {M UP}
action ITEM_BELOW {M DOWN}
action USE_ITEM {M SPACE}
buttons {SPACE M}
