"""Keys, budgets, prices and usage."""
