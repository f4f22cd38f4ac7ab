"""One module for each page, with `sidebar`, `show` and the `NAMES` that it adds to the URL."""
