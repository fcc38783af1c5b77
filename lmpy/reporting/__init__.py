"""Results as plain tables, and several models side by side."""
