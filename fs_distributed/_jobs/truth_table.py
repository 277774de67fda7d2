"""Reads a table of true labels. A file is read on the driver, as a model is, so no worker need reach it."""

import pyarrow as pa

from fs_distributed._api.truth import check_joinable
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.listing import Listing
from fs_distributed._jobs.tables.readers import describe
from fs_distributed._jobs.tables.scanning import plan


def read_here(listing: Listing, options: InputOptions) -> pa.Table:
    schema, reader, splits = plan(listing, [describe(options, file) for file in listing.files])
    tables, n_rows = [schema.empty_table()], 0
    for table in (table for split in splits for table in reader(split, schema.names, False)):
        check_joinable(n_rows := n_rows + len(table))
        tables.append(table)
    return pa.concat_tables(tables)
