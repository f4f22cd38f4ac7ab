"""Engines' start-up logs: the setup, and the memory that it came to. One module an engine."""
