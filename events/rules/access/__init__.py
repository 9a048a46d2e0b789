"""Rules for who may do what: owners, browsers and OAuth clients."""
