"""`python -m fleetlog.cli` is the `fleetlog` command."""

from fleetlog.cli.main import main

main()
