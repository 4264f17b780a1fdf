# A shooter behind several menus. An episode is the first mission of a new game.
# The addresses are those of commit 5ece52a, built with Glass.

format 1
title "The Menace from Triton"
author "Santiago Ontañón"
license Apache-2.0
homepage https://github.com/santiontanon/triton
rom d301a822e698e03fa74cb7f8e5908aafea1a3491

# The game has no state variable.
event galaxy_menu execute 0xDFFC
event game_loop execute 0x7E00
event failed execute 0x4053
event completed execute 0x404D
# 0 normal, 1 invulnerable, 2 exploding
variable ship 0xEC8B
# Spare lives.
variable lives 0xEC8D -signed
# The game has no score, so distance is rewarded. This is written for each column that scrolls past.
event scrolled write 0xEC0B

start {ship <= 1} -script {
    tap SPACE until {galaxy_menu}
    # The level depends on how long the menu is shown.
    wait 30 430
    # The only planet in reach.
    tap RIGHT
    tap UP
    tap SPACE
    wait until {game_loop}
}
dying {ship == 2}
end game_over {failed}
goal {completed}

reward step 0
reward scrolled 0.05

action NOOP {}
action RIGHT {RIGHT}
action LEFT {LEFT}
action UP {UP}
action DOWN {DOWN}
action FIRE {SPACE}
action POWER_UP {M}
action RIGHT_FIRE {RIGHT SPACE}
action LEFT_FIRE {LEFT SPACE}
action UP_FIRE {UP SPACE}
action DOWN_FIRE {DOWN SPACE}
buttons {SPACE M}
