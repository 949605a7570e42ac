"""Reading a table from delimited or aligned text, an Excel workbook or a Parquet file."""

from srframe.tables.readers.tables import header_of, read_table, table_of

__all__ = ["header_of", "read_table", "table_of"]
