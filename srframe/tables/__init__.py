"""Reading files and frames into tables of named columns."""
