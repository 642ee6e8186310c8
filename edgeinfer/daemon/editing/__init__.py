"""Changes to the set-up that are asked for on the page, each checked before it is made."""
