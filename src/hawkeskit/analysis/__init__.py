"""What a model says about given events."""
