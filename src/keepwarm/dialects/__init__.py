"""The three wire formats: entries to bytes, and events to replies. No I/O."""
