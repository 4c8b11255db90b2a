"""Whether a call may run, must be asked about, or is refused."""
