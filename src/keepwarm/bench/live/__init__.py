"""`keepwarm bench live`: a real provider's cache reads, beside the prediction."""
