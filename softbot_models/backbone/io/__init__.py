"""The model file, and the migration of each older format."""
