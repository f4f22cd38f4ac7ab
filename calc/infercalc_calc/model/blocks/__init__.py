"""The kinds of mixer and feed-forward. Each knows its own parameters, cache and work."""
