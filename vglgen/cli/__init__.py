"""The command line: options in, and summaries out."""
