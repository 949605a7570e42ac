"""Steps that any pipeline may use."""
