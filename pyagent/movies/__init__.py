"""Recording, replaying, exporting and verifying movies."""
