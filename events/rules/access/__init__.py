"""Rules for who may sign in: browsers and OAuth clients."""
