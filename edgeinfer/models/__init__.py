"""Models: their cards, where they come from, and how they are made ready to run."""
