"""Results as rows: the engine's figures, assembled under their public names."""
