"""The bundled policies, routes and map. Installed as the package `msxrl_models`."""
