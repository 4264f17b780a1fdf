# A ZeroMQ DEALER socket: ZMTP 3.1, the NULL mechanism, one frame per message.

namespace eval ::rl::zmtp {
    namespace export connect send_message send_ping receive_message set_timeout

    variable max_message_bytes [expr {16 << 20}]
    # The value of "clock milliseconds" at which a read from a non-blocking channel times out.
    variable deadline 0
    variable wait_result

    proc set_timeout {milliseconds} {
        variable deadline [expr {[clock milliseconds] + $milliseconds}]
    }

    proc connect {port {blocking 1}} {
        set channel [socket 127.0.0.1 $port]
        try {
            run_handshake $channel $port $blocking
        } on error {message options} {
            catch {close $channel}
            return -options $options $message
        }
        return $channel
    }

    proc run_handshake {channel port blocking} {
        # Tcl cannot disable Nagle's algorithm, so each message must be sent in one write.
        chan configure $channel -translation binary -buffering full -buffersize 1048576 -blocking $blocking
        puts -nonewline $channel [binary format cx8ccca20x32 0xFF 0x7F 3 1 NULL]
        send_command $channel READY [binary format ca*Ia* 11 Socket-Type 6 DEALER]
        binary scan [read_bytes $channel 64] cux8cucuxA20 signature_start signature_end major_version mechanism
        if {$signature_start != 0xFF || $signature_end != 0x7F || $major_version < 3 || $mechanism ne "NULL"} {
            ::rl::raise_user_error "the program at port $port is not a ZeroMQ peer (ZMTP 3, NULL mechanism)"
        }
    }

    proc send_message {channel message} {
        write_frame $channel 0 $message
    }

    proc send_ping {channel} {
        send_command $channel PING [binary format S 0]
    }

    proc send_command {channel name data} {
        write_frame $channel 4 [binary format ca*a* [string length $name] $name $data]
    }

    # Blocks until a message arrives. Answers PING, and drops other commands and multipart messages.
    # The frame flags are 1 MORE, 2 LONG and 4 COMMAND.
    proc receive_message {channel} {
        variable max_message_bytes
        set is_continuation 0
        while 1 {
            binary scan [read_bytes $channel 2] cucu flags size
            if {$flags & 2} {
                binary scan [binary format ca* $size [read_bytes $channel 7]] Wu size
            }
            if {$size > $max_message_bytes} {
                throw {RL DISCONNECT} "a message of $size bytes exceeds the limit of $max_message_bytes"
            }
            set body [read_bytes $channel $size]
            if {!($flags & 5) && !$is_continuation} {
                return $body
            }
            if {$flags & 4 && [string range $body 0 4] eq "\4PING"} {
                # PONG echoes the context: at most 16 bytes, after the 2-byte time to live.
                send_command $channel PONG [string range $body 7 22]
            }
            set is_continuation [expr {$flags & 1}]
        }
    }

    proc write_frame {channel flags body} {
        set size [string length $body]
        if {$size < 256} {
            puts -nonewline $channel [binary format cca* $flags $size $body]
        } else {
            puts -nonewline $channel [binary format cWa* [expr {$flags | 2}] $size $body]
        }
        flush $channel
    }

    proc read_bytes {channel size} {
        set bytes [read $channel $size]
        while {[string length $bytes] != $size} {
            if {[eof $channel]} {
                throw {RL DISCONNECT} "the agent closed the connection"
            }
            wait_until_readable $channel
            append bytes [read $channel [expr {$size - [string length $bytes]}]]
        }
        return $bytes
    }

    # Waits in Tcl's event loop, where emulated time does not advance. openMSX replaces "after" with a
    # command whose timers do not run there, but a child interpreter has the original. The child must be
    # safe, because any other needs init.tcl, which openMSX does not ship.
    proc wait_until_readable {channel} {
        variable deadline
        variable wait_result timeout
        if {![interp exists rl_timer]} {
            interp alias [interp create -safe rl_timer] signal_timeout {} set ::rl::zmtp::wait_result timeout
        }
        set remaining_milliseconds [expr {$deadline - [clock milliseconds]}]
        if {$remaining_milliseconds > 0} {
            set timer [rl_timer eval [list after $remaining_milliseconds signal_timeout]]
            chan event $channel readable {set ::rl::zmtp::wait_result readable}
            vwait ::rl::zmtp::wait_result
            chan event $channel readable {}
            rl_timer eval [list after cancel $timer]
        }
        if {$wait_result eq "timeout"} {
            throw {RL DISCONNECT} "the agent timed out"
        }
    }
}
