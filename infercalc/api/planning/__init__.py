"""The parts of `infercalc.plan`: its rows, its words, and a closer look at one plan."""
