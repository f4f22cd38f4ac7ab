"""What machines are and cost: the catalog as data, and its loader."""
