"""From a `Specification` to a model with shared rows."""
