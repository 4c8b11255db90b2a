"""A ChatGPT plan in place of an API key, by the flow that OpenAI publishes for open-source apps."""
