"""What a model with places says of given events."""
