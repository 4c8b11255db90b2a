"""What the model sees and what it costs. No I/O."""
