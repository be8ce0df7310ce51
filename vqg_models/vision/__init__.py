"""From picture files to feature vectors."""
