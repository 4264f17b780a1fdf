"""The report of a run: one HTML file, and the diagnoses that the live display shares."""
