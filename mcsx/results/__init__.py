"""What every job shares to publish its result: files, HTML pages and MLflow."""
