"""Pictures in, scores out."""
