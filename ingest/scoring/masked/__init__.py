"""Models of BERT's kind, which fill in a masked piece.

Each scored piece takes a cloze: a copy of its sentence in which it is the mask token. Every piece
sees the whole sentence, so two clozes share work only if they are the same input.
"""
