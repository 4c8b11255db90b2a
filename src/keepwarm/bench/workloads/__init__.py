"""What the benchmarks ask an agent to do."""
