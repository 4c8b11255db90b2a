"""`keepwarm bench sessions`: the whole bill of real sessions, played again by a scripted model."""
