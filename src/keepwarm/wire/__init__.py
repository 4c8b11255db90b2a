"""Any agent's request body, in any dialect, as the provider sees it. No I/O."""
