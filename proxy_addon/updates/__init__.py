"""List subscriptions and model downloads."""
