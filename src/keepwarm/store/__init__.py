"""What outlives a process: session logs, spilled output and checkpoints."""
