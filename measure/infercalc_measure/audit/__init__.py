"""What a running server did, from the metrics that it exposes."""
