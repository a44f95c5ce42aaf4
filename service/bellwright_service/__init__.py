"""The HTTP service, its client and the `bellwright` command."""
