"""The search for constructed features, among those that explain a pilot model's residuals."""
