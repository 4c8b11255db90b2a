"""Other agents' transcripts. One module reads each agent's files into steps, and `examine` finds the misses."""
