"""The functions behind the public names. The CLI and the dashboard call these alone."""
