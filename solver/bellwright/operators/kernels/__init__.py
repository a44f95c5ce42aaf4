"""The compiled loops behind the operators."""
