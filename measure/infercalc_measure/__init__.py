"""What really happened: decode runs, load tests, importers, the store and calibration."""
