"""What actors run on: Ray, the log actor and the consumer loop."""
