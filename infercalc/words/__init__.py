"""Results in sentences: verdicts, warnings and the working."""
