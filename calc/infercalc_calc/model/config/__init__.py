"""From a Hugging Face `config.json` to a model. Family quirks end here."""
