# Vampire Killer (Konami, 1986). Bring your own ROM.
# Addresses that were not seen on the running game come from the public disassembly notes
# 0xe1f/VampireKiller and antxiko/VampireKiller-disassembly on GitHub.

format 1
title "Vampire Killer"
rom 5ef7d03b138a2023f6def241b671c666f97ed83b
# openMSX lists these dumps under the same title. They are untried.
rom 5460a88c25386b1b950b57fc1325fd75587cc825
rom b58e77f819dfbde72845801cff4b4e0a2f20ef5f
rom e78511a2b8cca37a96aa396c938863c92a20c797
machine C-BIOS_MSX2_JP
stages 0 18

# 0 logo, 1 title, 2 demo, 3 intro, 4 stage or life start, 5 playing, 6 life lost, 7 game over,
# 8 boss cleared, 9 room change, 10 leaving stage 0, 11 pause, 12 vendor
variable state 0xC000
variable real_game 0xC002 -mask 0x40
# 0 ground, 1 jump, 2 crouch, 3 stairs, 4 fall, 5 hurt, 6 dying
variable pose 0xC420
variable stage 0xD000 -confirm 2
variable room 0xD001
variable x 0xC427
variable y 0xC425
variable facing 0xC42C
variable health 0xC415
# Spare lives. They read one too many for a frame when the stage changes.
variable lives 0xC410 -bcd -confirm 2
variable score 0xC405 -bytes 3 -bcd -confirm 1
variable weapon 0xC416
# Hearts.
variable pickups 0xC417 -bcd
variable keys 0xC701 -mask 0x01
variable boss 0xCE00
# It is refilled before the stage changes.
variable boss_health 0xC418 -when {state == 5}
variable ending 0xCE40
variable map_open 0xCF38

table scenery 0xC470 8 16 {present 0 kind 4}
table items 0xC500 8 16 {present 0 id 4}
count blocks scenery {present && (kind == 2 || kind == 3)} -when {state == 5}
count key_in_view items {present && id == 24} -when {state == 5}
derive on_stairs {pose == 3}

start {real_game && state == 5}
in_game {real_game && state >= 4 && state <= 12}
playing {state == 5 && !map_open && !ending}
dying {state == 5 && pose == 6}
steady {pose == 0 || pose == 2 || pose == 3}
end game_over {state == 7 || !real_game}
goal {ending} -confirm 2

progress {keys + 2 * doors + (doors ? (128 - boss_health) / 8 : 0)}
place {on_stairs key_in_view blocks}
resources {health lives}

phrase "get the key" progress 1
phrase "go to room #" room
phrase "leave the stage" exit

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
# Shift turns a vendor down.
buttons {SPACE SHIFT}
