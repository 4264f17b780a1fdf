"""A Go-Explore search over emulator states. It uses game variables only, with no network or frames."""
