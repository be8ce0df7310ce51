"""Results as people read them: tables, paired differences and the verdict."""
