"""Load tests of an OpenAI-compatible server: by concurrency, at a Poisson rate, or from a trace."""
