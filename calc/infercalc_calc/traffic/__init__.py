"""Recorded traffic: traces of requests, and the readers of their formats."""
