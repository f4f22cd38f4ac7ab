"""Other tools' benchmark results as measurements. `recognise` tells the formats apart."""
