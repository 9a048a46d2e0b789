"""The version of Fleetlog, as recorded with every run."""

RELEASE = "0.2.0"
