"""The time of one step: its work, a roofline for each operator, and the collectives."""
