"""What `add` does: files to sentences, and sentences to items."""
