"""Creating, configuring, starting and stopping a fleet, and adding and removing its agents."""
