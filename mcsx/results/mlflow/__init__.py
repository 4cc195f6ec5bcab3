"""The only part of mcsx that uses MLflow."""
