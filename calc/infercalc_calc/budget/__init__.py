"""A plan as pools over periods, and the bills that follow from it."""
