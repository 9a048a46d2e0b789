"""What every connector is made of: the protocol, the health report and the standard pauses."""
