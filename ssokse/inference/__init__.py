"""Using a model: scores, explanations and drift."""
