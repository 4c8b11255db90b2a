"""Which byte broke a cache, and what it cost: for our sessions, and for any agent's log."""
