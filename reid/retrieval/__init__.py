"""Using features: embedding, scoring, re-ranking, gallery search and thresholds."""
