"""What reads finished runs: tables, exports, MLflow and serving."""
