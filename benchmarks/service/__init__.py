"""Benchmarks of the service over HTTP. All load goes to servers that they start themselves, on loopback."""
