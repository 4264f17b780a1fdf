# Catch, in cartridge/catch/. docs/add-a-game.md makes this file step by step.

format 1
title "Catch"
rom 1cb637bd1fda0648b3b8e6d7f43a6f05d84674ad
machine C-BIOS_MSX2_JP

# 0 title, 1 playing, 2 game over
variable state 0xD000
variable lives 0xD001
variable score 0xD002 -bytes 2 -bcd

start {state == 1}
in_game {state == 1 || state == 2}
end game_over {state == 2}

reward score 1
reward step 0

action NOOP {}
action LEFT {LEFT}
action RIGHT {RIGHT}
