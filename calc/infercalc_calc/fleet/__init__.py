"""From traffic and latency targets to the cheapest fleet and its bill."""
