"""A coding agent that pays for each token once."""
