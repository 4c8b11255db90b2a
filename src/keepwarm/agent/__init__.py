"""The loop, and what it does between requests."""
