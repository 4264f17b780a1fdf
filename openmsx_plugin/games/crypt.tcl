# Crypt, a bundled game on Keep's engine. cartridge/README.md has its memory map.

format 1
title Crypt
rom 58ffb91715014b5eea5c2dd12d49465fc3e3655d
machine C-BIOS_MSX2_JP
# As in Keep, so that a policy trained on one game sees the other in the same way.
picture -version 1
stages 0 4

# 0 logo, 1 title, 2 demo, 3 intro, 4 stage or life start, 5 playing, 6 life lost, 7 game over,
# 8 boss cleared, 9 room change, 10 leaving stage 0, 11 shop
variable state 0xD200
variable real_game 0xD203 -mask 0x08
# 0 ground, 1 jump, 2 crouch, 3 stairs, 4 fall, 5 hurt, 6 dying
variable pose 0xD220
variable stage 0xD218 -confirm 2
variable room 0xD219
variable x 0xD221
variable y 0xD222
variable facing 0xD223
variable health 0xD215
# Spare lives. The value is one too high for a frame when the stage changes.
variable lives 0xD214 -bcd -confirm 2
variable score 0xD210 -bytes 3 -bcd -confirm 1
# The score rises with every object that is destroyed or collected.
variable pickups 0xD210 -bytes 3 -bcd -confirm 1
variable keys 0xD216 -mask 0x04
variable chain 0xD216 -mask 0x01
variable small_key 0xD216 -mask 0x02
variable cross 0xD216 -mask 0x08
variable gems 0xD217
variable ending 0xD21B
variable boss 0xD21C -when {state == 5}
variable boss_health 0xD21D
variable boss_form 0xD21E
# 0 held or absent, 1 outbound, 2 returning
variable cross_phase 0xD226

table scenery 0xD240 8 8 {present 0 x 1 y 2 kind 3}
table items 0xD280 4 8 {present 0 id 3}
# Identifies which blocks are present. Squaring separates sets with equal coordinate sums.
sum block_layout scenery {present && kind == 2 ? (y + x / 16) * (y + x / 16) : 0} -when {state == 5}
count key_in_view items {present && id == 5} -when {state == 5}
count orb_in_view items {present && id == 6} -when {state == 5}
derive on_stairs {pose == 3}

start {real_game && state == 5}
in_game {real_game && state >= 4 && state <= 11}
playing {state == 5 && !ending}
dying {state == 5 && pose == 6}
steady {pose == 0 || pose == 2 || pose == 3}
end game_over {state == 7 || !real_game}
goal {ending} -confirm 2
# The player's x wraps around during the long walk through a door.
speed 4 -confirm 170

# Every hit raises progress, which does not fall when the second form refills the meter.
progress {keys + 2 * doors + (doors && boss ? 128 * boss_form + 128 - boss_health : 0)}
place {on_stairs key_in_view orb_in_view block_layout}
inventory {small_key cross}
resources {health lives}

phrase "get the key" progress 1
phrase "go to room #" room
phrase "leave the stage" exit

# The stage number in the HUD, and the text of the ending.
shows 0 120 3 56 8 0xF95A1741
shows 1 120 3 56 8 0xACC8B19A
shows 2 120 3 56 8 0x7F4A4408
shows 3 120 3 56 8 0x1E7E953F
shows 4 120 3 56 8 0x98210BC0
shows goal 28 48 200 8 0x51A131B3

action NOOP {}
action RIGHT {RIGHT}
action LEFT {LEFT}
action UP {UP}
action DOWN {DOWN}
action ATTACK {SPACE}
action RIGHT_JUMP {RIGHT UP}
action LEFT_JUMP {LEFT UP}
action RIGHT_JUMP_ATTACK {RIGHT UP SPACE}
action LEFT_JUMP_ATTACK {LEFT UP SPACE}
action CROUCH_ATTACK {DOWN SPACE}
