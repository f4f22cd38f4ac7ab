"""How near an engine comes to a device's peaks: coefficients, traits and the stored format."""
