"""The tables and columns that a caller may read, for DescribeSchema."""

from collections.abc import Mapping

from assistant.messages import ColumnListing, TableListing
from policy import Clearance
from policy.catalog import fold


def list_tables(clearance: Clearance, descriptions: Mapping[str, str]) -> list[TableListing]:
    """`descriptions`, from the notes, take precedence over the database's comments."""
    catalog = clearance.catalog
    described = {fold(name): text for name, text in descriptions.items() if not clearance.conceals(text)}
    listings = []
    for table in filter(clearance.can_read, catalog.tables):
        access = clearance.access(table)
        columns = [
            ColumnListing(
                column.name,
                column.type,
                described.get(fold(catalog.label(table, column.name)), column.comment),
                access.is_masked(column.name),
            )
            for column in table.columns
            if clearance.can_read(table, column.name)
        ]
        label = catalog.label(table)
        filtered = access.is_filtered(column.name for column in columns)
        listings.append(TableListing(label, described.get(fold(label), table.comment), columns, filtered))
    return listings
