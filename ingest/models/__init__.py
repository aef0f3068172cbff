"""Finding and loading models, and all that depends on their architecture."""
