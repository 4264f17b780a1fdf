"""Playing and recording in an interactive openMSX window."""
