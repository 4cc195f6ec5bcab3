"""The code that runs, audits and consensus jobs share to publish a result: files, HTML pages and MLflow."""
