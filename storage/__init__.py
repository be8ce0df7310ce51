"""The workspace: artifact store, file formats and MLflow."""
