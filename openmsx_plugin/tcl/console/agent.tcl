# Starts `msxrl` as a child process, and reads the address at which it listens.

namespace eval ::rl::agent {
    namespace export start_agent cancel_start

    # The command that runs `msxrl`. Installed scripts set this variable by name.
    variable program
    # The output of an agent that has not printed its address yet.
    variable pipe ""
    variable last_output_line

    proc find_program {} {
        variable program
        if {[info exists program]} {return $program}
        set directory [::rl::get_plugin_directory]
        while {$directory ne [file dirname $directory]} {
            foreach candidate {.venv/bin/msxrl .venv/Scripts/msxrl.exe bin/msxrl Scripts/msxrl.exe} {
                if {[file executable $directory/$candidate]} {return [list $directory/$candidate]}
            }
            set directory [file dirname $directory]
        }
        return msxrl
    }

    # Calls `on_address` with the agent's address, or `on_error` with its last line of output.
    proc start_agent {arguments on_address on_error} {
        variable last_output_line "the agent exited with no output"
        if {[catch {open |[list {*}[find_program] {*}$arguments --wait 2>@1]} result]} {
            ::rl::raise_user_error "the agent cannot be started: $result. Run \"msxrl install-plugin\" again."
        }
        variable pipe $result
        chan configure $pipe -blocking 0 -encoding utf-8
        chan event $pipe readable [list ::rl::agent::read_output $pipe $on_address $on_error]
    }

    # Output after the address is discarded, since the agent then reports errors over the connection.
    proc read_output {channel on_address on_error} {
        variable pipe
        variable last_output_line
        while {[gets $channel line] >= 0} {
            if {$channel eq $pipe && [regexp {rl connect (\S+)$} $line -> address]} {
                set pipe ""
                # tclint-disable-next-line command-args
                after realtime 0 [list {*}$on_address $address]
            } elseif {[string trim $line] ne ""} {
                set last_output_line [regsub {^error: } $line ""]
            }
        }
        if {[eof $channel]} {
            catch {close $channel}
            if {$channel eq $pipe} {
                set pipe ""
                # tclint-disable-next-line command-args
                after realtime 0 [list {*}$on_error $last_output_line]
            }
        }
    }

    # An agent that is still starting exits when it writes its address to the closed pipe.
    proc cancel_start {} {
        variable pipe
        catch {close $pipe}
        set pipe ""
    }
}
