"""Ways to extend a session. Each only adds to its end."""
