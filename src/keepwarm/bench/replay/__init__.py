"""`keepwarm bench replay`: what a stored session would have cost under another policy, lifetime or model."""
