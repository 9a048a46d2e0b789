"""What is set up around a runner for each run: secrets, assets, sidecars, the home and the network."""
