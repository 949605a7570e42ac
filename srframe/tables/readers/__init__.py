"""Reading a table from delimited or aligned text, a workbook, a Parquet file or a frame."""

from srframe.tables.readers.tables import read_table, table_of

__all__ = ["read_table", "table_of"]
