"""The parts of `audit` that rest on a prediction."""
