"""Parses a request's body and query into a model and its options."""
