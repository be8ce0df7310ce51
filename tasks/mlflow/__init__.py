"""What MLflow is told: runs, the registry, and models to serve."""
