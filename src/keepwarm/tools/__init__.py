"""One file a tool: its schema, guidance and code."""
