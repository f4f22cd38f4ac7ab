"""What users hand in: the one error type, and the shared readers of text, tables and values."""
