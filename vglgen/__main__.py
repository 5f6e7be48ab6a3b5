"""`python -m vglgen`."""

from vglgen.cli.main import main

main()
