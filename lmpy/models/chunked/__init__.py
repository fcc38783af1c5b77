"""Models/chunked."""
