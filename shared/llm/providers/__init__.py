"""What carries a request to a model."""
