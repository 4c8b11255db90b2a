"""Settings, where they come from, and what a project is trusted to set."""
