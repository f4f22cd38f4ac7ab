"""Where a user's stored data lives."""

import os
from pathlib import Path


def home() -> Path:
    """`INFERCALC_HOME`, or else the platform's data folder. It may not exist yet."""
    if chosen := os.environ.get("INFERCALC_HOME"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_data_path("infercalc", appauthor=False)
