"""Trains on Keep while injecting faults, then checks the run. docs/overnight.md gives the method."""
