"""System identification: from logs to the values of `unknown` and `learned` parts."""
