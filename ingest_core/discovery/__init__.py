"""Find the files in a source."""
