"""MLflow tracking: the only part of mcsx that knows MLflow."""
