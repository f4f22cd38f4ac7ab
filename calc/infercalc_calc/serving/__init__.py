"""From step times to what clients see: the station, and a solver for each kind of load."""
