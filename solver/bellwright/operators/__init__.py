"""The Bellman operator and policy evaluation."""
