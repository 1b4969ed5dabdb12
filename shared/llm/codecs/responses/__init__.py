"""OpenAI Responses, in both directions."""
