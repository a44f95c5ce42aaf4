"""The wire types, from which the OpenAPI document is made."""
