# Intercepts the host's keyboard and joystick during a session. The MSX would otherwise receive them at any
# instant of a frame. The plugin presses the keys at step boundaries instead, so a movie replays exactly.

namespace eval ::rl::input {
    namespace export capture_input release_input read_keys

    # MSX key -> host keys, where their names differ.
    variable host_keys {
        SHIFT {LSHIFT RSHIFT} CTRL {LCTRL RCTRL} GRAPH LALT CODE RALT CAPS CAPSLOCK ESC ESCAPE
        BS BACKSPACE SELECT F7 STOP END INS INSERT DEL DELETE ACCENT {} KP_COMMA KP_ENTER
    }
    # openMSX 20 and later have a GUI, which receives events after hotkeys but before "bind -msx" bindings.
    variable has_gui [string match *-msx* [help bind]]
    # Host control -> MSX key, for those that are down and for those pressed since the last step.
    variable held_controls {}
    variable pressed_controls {}

    # `buttons` is the game file's list of keys for the joystick's buttons.
    proc capture_input {buttons} {
        variable host_keys
        variable has_gui
        variable held_controls {}
        variable pressed_controls {}
        lassign [concat $buttons SPACE M] first_button second_button
        if {[llength $buttons] == 1} {set second_button M}
        foreach key [::rl::keyboard::get_key_names] {
            foreach host_key [expr {[dict exists $host_keys $key] ? [dict get $host_keys $key] : $key}] {
                bind_host_key $host_key $key
            }
        }
        # openMSX generates these events for the stick or hat of any joystick.
        foreach key {UP DOWN LEFT RIGHT} {
            bind_control "OSDcontrol $key PRESS" "OSDcontrol $key RELEASE" stick$key $key
        }
        foreach joystick {joy1 joy2} {
            foreach button {0 1 2 3} key [list $first_button $second_button $first_button $second_button] {
                bind_control "$joystick button$button down" "$joystick button$button up" $joystick.$button $key
            }
        }
        bind_keyboard_joysticks [list up UP down DOWN left LEFT right RIGHT triga $first_button trigb $second_button]
        bind_event "keyb F6" ::rl::requests::toggle_controller
        if {$has_gui} {
            # A blocking layer would also block the console and the menus. These bindings match whole event
            # types, and must come last, since the first match applies.
            foreach events {keyb {mouse motion} {mouse button} {joy1 axis} {joy1 hat} {joy1 button}} {
                bind_event $events list
            }
            activate_input_layer rl
        } else {
            activate_input_layer -blocking rl
        }
    }

    proc release_input {} {
        deactivate_input_layer rl
        unbind -layer rl
    }

    # Returns the key matrix for the next step. It includes keys that were pressed and released since the last.
    proc read_keys {} {
        variable held_controls
        variable pressed_controls
        # The GUI's console consumes key releases, which would leave a control held.
        if {$::console} {set held_controls {}}
        set keys [dict values [dict merge $pressed_controls $held_controls]]
        set pressed_controls {}
        ::rl::keyboard::encode_keys $keys
    }

    # `keys` maps joystick inputs to MSX keys.
    proc bind_keyboard_joysticks {keys} {
        foreach port {joyporta joyportb} {
            if {[catch {plug $port} pluggable]} continue
            dict for {input key} $keys {
                foreach host_key [get_joystick_keys [lindex $pluggable end] $input] {bind_host_key $host_key $key}
            }
        }
    }

    # A keyjoystick has one setting per input. Its successor, msxjoystick, has one dict of all inputs.
    proc get_joystick_keys {joystick input} {
        if {[info exists ::$joystick.$input]} {return [list [set ::$joystick.$input]]}
        set input [string toupper [string map {trig ""} $input]]
        if {[catch {dict get [set ::${joystick}_config] $input} events]} return
        lmap event [lsearch -all -inline $events {keyb *}] {string range $event 5 end}
    }

    # An event includes the modifiers that are held. Alt with a function key or Return is left to openMSX.
    proc bind_host_key {host_key key} {
        foreach modifiers {{} SHIFT+ CTRL+ SHIFT+CTRL+ ALT+ SHIFT+ALT+} {
            if {[string match *ALT* $modifiers] && [regexp {^(F\d|RETURN)$} $host_key]} continue
            bind_control [list keyb $modifiers$host_key] [list keyb $modifiers$host_key,RELEASE] $host_key $key
        }
    }

    proc bind_control {press_event release_event control key} {
        bind_event $press_event [list ::rl::input::handle_press $control $key]
        bind_event $release_event [list dict unset ::rl::input::held_controls $control]
    }

    proc bind_event {event command} {
        variable has_gui
        bind -layer rl {*}[expr {$has_gui ? "-msx" : ""}] $event $command
    }

    proc handle_press {control key} {
        variable held_controls
        variable pressed_controls
        if {$::console} return
        dict set held_controls $control $key
        dict set pressed_controls $control $key
    }
}
