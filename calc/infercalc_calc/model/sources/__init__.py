"""Where a model comes from: the Hub, a folder, a GGUF file, or dimensions typed in."""
