"""Who serves a model, on what terms, and the connection to them."""
