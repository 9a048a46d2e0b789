"""The projector actor: keeps the views current and answers queries."""
