"""One replica under one load: from its inputs to its memory, speed and price."""
