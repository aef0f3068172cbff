"""Models of BERT's kind, which fill in a hidden piece."""
