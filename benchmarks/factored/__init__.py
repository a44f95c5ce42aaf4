"""Factored models from request to answer, building included, beside mdpax."""
