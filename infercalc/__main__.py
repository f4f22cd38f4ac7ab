"""`python -m infercalc`."""

from infercalc.cli import main

main()
