"""Changes to one replica, each to be set against it."""
