"""The daemon: a site of cameras, models and sinks, with an HTTP API and a page."""
