"""What one device holds: its shard of the model, and the pool that is left for the KV cache."""
