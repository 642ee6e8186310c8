"""Makes models on the device itself: `teach` for your own classes, `tune` for speed."""
