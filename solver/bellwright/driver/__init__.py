"""What one solve shares: its context, limits, history and status."""
