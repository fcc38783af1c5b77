"""The functions that a formula may call. Nothing outside `table` and `env` can be run."""
