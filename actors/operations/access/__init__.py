"""Who may reach the gateway: signed-in browsers and OAuth clients."""
