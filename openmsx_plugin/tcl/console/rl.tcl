# Defines the console command "rl". Source this file, or run `msxrl install-plugin` to load it on first use.
# Installed scripts contain this file's path.

if {![namespace exists ::rl::session]} {
    apply {{directory} {
        source [file join [file dirname $directory] load.tcl]
        foreach name {
            machine overlay input agent instructions requests session
            game_tools/watch game_tools/search game_tools/starter commands
        } {
            source [file join $directory $name.tcl]
        }
    }} [file dirname [file normalize [info script]]]
}

proc ::rl {args} {::rl::commands::dispatch_command $args}
set_help_proc rl ::rl::commands::get_help
set_tabcompletion_proc rl ::rl::commands::get_completions
