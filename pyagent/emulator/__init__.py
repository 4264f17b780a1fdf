"""The openMSX process and the client of its plugin."""
