"""What the nodes share: subscriptions, drawings, services and processes."""
