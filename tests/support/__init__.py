"""What tests share: tiny models, slow reference versions, sample files and assertions."""
