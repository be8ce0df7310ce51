"""Which model is used: the data that models belong to, their challenges, and the champions."""
