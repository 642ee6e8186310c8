"""Labelled folders, and how well a model answers for them."""
