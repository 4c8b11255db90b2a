"""MCP servers."""

TOPIC = "mcp "  # begins the topic of every note about a server
