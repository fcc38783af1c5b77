"""R's number formatting, and one table renderer for every output format."""
