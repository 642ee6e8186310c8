"""Chains of stream steps for images, to apply with `Stream.pipe`."""
