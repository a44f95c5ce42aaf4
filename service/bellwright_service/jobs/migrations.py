"""Migrates a store of an earlier format, within the transaction that opens it."""

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from bellwright_service.jobs.tables import FORMAT, erasures, jobs, store_metadata


def migrate_store(connection: sa.Connection, stored_format: int) -> None:
    if stored_format < 2:
        # The column's default marks existing jobs, and any that a format 1 server still accepts during the upgrade.
        column = CreateColumn(jobs.c.accepted_format).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {jobs.name} ADD COLUMN {column}")
        erasures.create(connection)
    connection.execute(store_metadata.update().values(format=FORMAT))
