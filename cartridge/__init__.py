"""The sources of the bundled cartridges, and the tools that build them."""
