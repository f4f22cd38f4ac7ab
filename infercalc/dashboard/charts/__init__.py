"""Plotly figures of results, a module for each page."""
