"""The factored form: a model as variables and formulas."""
