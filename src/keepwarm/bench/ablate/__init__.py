"""`keepwarm bench ablate`: what each design decision saves, on simulated caches."""
