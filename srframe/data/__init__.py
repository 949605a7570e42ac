"""Problems, and the tables and files that they are read from."""
