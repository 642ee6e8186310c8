"""Where results go. Each sink is a stage for `Stream.tap`."""
