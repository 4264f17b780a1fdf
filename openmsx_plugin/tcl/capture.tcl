# Screenshots from openMSX's renderer, for games that change VDP settings in mid-frame.

namespace eval ::rl::capture {
    namespace export enable_capture disable_capture is_enabled render_frames reset_frame_count \
        capture_screenshot get_state set_state

    variable is_enabled 0
    # The latest PNG. It is saved in states, because a restored machine has not rendered a frame yet.
    variable screenshot ""
    variable rendered_frames 0
    variable screenshot_frame 0

    proc enable_capture {} {
        variable is_enabled
        if {$is_enabled} return
        if {$::renderer eq "none"} {
            if {"SDL" ni [lindex [openmsx_info setting renderer] 2]} {
                ::rl::raise_user_error "this game file uses \"-capture renderer\", and only openMSX 18 and 19\
                    have a renderer that needs no display. Pass the path of one of those as --openmsx."
            }
            set ::renderer SDL
            set ::scale_factor 1
            set ::gamma 1.0
            set ::deinterlace off
            # With the throttle off, openMSX renders only ten frames per second of real time.
            set ::throttle on
            set ::minframeskip 0
        }
        set is_enabled 1
    }

    proc disable_capture {} {
        variable is_enabled 0
    }

    proc is_enabled {} {
        variable is_enabled
        return $is_enabled
    }

    proc render_frames {frames} {
        variable rendered_frames
        for {set frame 0} {$frame < $frames} {incr frame} {
            # Above normal speed openMSX skips frames regardless of maxframeskip, but changing the setting
            # forces it to render the next one.
            set ::maxframeskip 1
            set ::maxframeskip 0
            ::rl::frames::run_frames 1
            incr rendered_frames
        }
    }

    proc reset_frame_count {} {
        variable rendered_frames 0
        variable screenshot_frame 0
    }

    # A machine's first two frames are rendered incompletely, so until then this returns the saved PNG.
    proc capture_screenshot {} {
        variable screenshot
        variable rendered_frames
        variable screenshot_frame
        if {$rendered_frames >= 2 && $rendered_frames != $screenshot_frame} {
            set path [file join [::rl::savestate::get_directory] capture.png]
            screenshot -raw $path
            set screenshot [::rl::read_file $path]
            set screenshot_frame $rendered_frames
        }
        return $screenshot
    }

    proc get_state {} {
        variable screenshot
        list $screenshot
    }

    proc set_state {png} {
        variable screenshot $png
    }
}
