# Compiles the expressions of game files: integers, names and C operators.
# Any other token is rejected, so the result is safe to evaluate outside the safe interpreter.

namespace eval ::rl::expressions {
    namespace export compile_expression parse_integer

    variable max_length 1000
    variable token_pattern {0[xX][[:xdigit:]]+|\w+|&&|\|\||[=!<>]=|>>|\S}
    variable operators {&& || == != <= >= >> < > + - * / % & | ^ ! ~ ? : ( )}

    # Returns a Tcl expression in which each of `names` is a reference to the variable <prefix><name>.
    proc compile_expression {text names prefix} {
        variable max_length
        variable token_pattern
        variable operators
        if {[string length $text] > $max_length} {
            ::rl::raise_user_error "an expression may have $max_length characters at most"
        }
        set code {}
        # The same tokens with 1 for each operand, for checking the syntax.
        set constant_code {}
        foreach token [regexp -all -inline $token_pattern $text] {
            if {$token in $operators} {
                lappend code $token
                lappend constant_code $token
                continue
            } elseif {[string is digit [string index $token 0]]} {
                lappend code [parse_integer $token 0 0xFFFFFFFF]
            } elseif {[string tolower $token] in $names} {
                lappend code \$$prefix[string tolower $token]
            } else {
                ::rl::raise_user_error "unexpected \"$token\" in {$text}; expected a number, an operator\
                    or one of: [join $names {, }]"
            }
            lappend constant_code 1
        }
        # tclint-disable-next-line unbraced-expr
        if {[catch {expr "0 && ([join $constant_code])"}] || ![has_balanced_parentheses $constant_code]} {
            ::rl::raise_user_error "{$text} is not a complete expression, such as {state == 5 && lives > 0}"
        }
        # This rules out division by zero and negative shifts at run time.
        if {[regexp {[/%] (?![1-9])|>> (?![0-9]+( [^-+*/%]|$))} [join $code]]} {
            ::rl::raise_user_error "expected a constant above 0 after /, % or >> in {$text}"
        }
        return ([join $code])
    }

    # Parses a decimal or 0x integer. Unlike in Tcl 8, a leading zero does not mean octal.
    proc parse_integer {text minimum maximum} {
        if {[regexp -nocase {^0x([[:xdigit:]]{1,8})$} $text -> digits]} {
            scan $digits %llx value
        } elseif {[regexp {^[0-9]{1,10}$} $text]} {
            scan $text %lld value
        }
        if {![info exists value] || $value < $minimum || $value > $maximum} {
            ::rl::raise_user_error \
                "expected a number from $minimum to $maximum (hexadecimal starts with 0x), got \"$text\""
        }
        return $value
    }

    proc has_balanced_parentheses {tokens} {
        set depth 0
        foreach token $tokens {
            if {[incr depth [expr {($token eq "(") - ($token eq ")")}]] < 0} {
                return 0
            }
        }
        return 1
    }
}
