"""What every connector is made of: the protocol, the errors, the health report and the standard pauses."""
