"""The compiled functions that render a frame from a layout's plan."""
