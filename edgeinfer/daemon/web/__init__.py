"""The daemon's HTTP API and page."""
