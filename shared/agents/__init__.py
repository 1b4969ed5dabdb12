"""Entities, and the steps of their tool loop."""
