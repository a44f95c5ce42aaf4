"""Solves that outlive their request, kept in SQLite or PostgreSQL and dispatched by DBOS."""
