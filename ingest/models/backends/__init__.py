"""All that differs between kinds of model: one module for each."""
