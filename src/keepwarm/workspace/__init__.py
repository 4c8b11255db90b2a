"""The user's files and processes."""
