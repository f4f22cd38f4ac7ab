"""Fitting a profile to measurements, and finding out how wrong it is."""
