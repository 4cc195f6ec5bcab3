"""Keeping a result: on disk, and in MLflow, which no other part of mcsx knows."""
