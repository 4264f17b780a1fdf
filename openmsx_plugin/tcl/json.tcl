# Encodes JSON. openMSX has no "package require", so Tcllib's writer is unavailable.

namespace eval ::rl::json {
    namespace export encode_string encode_boolean encode_array encode_strings encode_object

    variable escapes [list \\ \\\\ \" \\\"]
    for {variable code 0} {$code < 32} {incr code} {
        lappend escapes [format %c $code] [format \\u%04x $code]
    }

    proc encode_string {value} {
        variable escapes
        return \"[string map $escapes $value]\"
    }

    proc encode_boolean {value} {
        expr {$value ? "true" : "false"}
    }

    # `items` are already encoded.
    proc encode_array {items} {
        return \[[join $items ,]\]
    }

    proc encode_strings {values} {
        encode_array [lmap value $values {encode_string $value}]
    }

    # `pairs` alternates names and encoded values.
    proc encode_object {pairs} {
        return \{[join [lmap {name value} $pairs {format %s:%s [encode_string $name] $value}] ,]\}
    }
}
