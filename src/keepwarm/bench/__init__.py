"""Scripted servers, cache simulators and benchmarks."""
