"""Training a word-level causal transformer on plain text.

`train` is the entry point. `preparation` turns the text into a `vocabulary` and a `corpus` of
tokens, with the help of `cutting`. `loop` then fits a `network` of one of the `presets` with its
`optimisers`. Only the last steps import torch, so the processes that prepare the text start fast.
"""
