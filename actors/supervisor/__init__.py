"""What puts the actors together: the supervisor, and the head that keeps each actor alive."""
