"""The formula engine. Units are bytes, seconds, FLOPs and USD."""
