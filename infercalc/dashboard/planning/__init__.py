"""The parts of the Plan page: its question and fields, its plans, and its files."""
