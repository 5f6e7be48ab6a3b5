"""Files in and out: atomic writes, who owns which output, and CSV."""
