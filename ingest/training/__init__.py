"""Training a word-level causal transformer on plain text.

`train` is the entry point. `preparation` turns the text into a `vocabulary` and a `corpus` of
tokens, with the help of `cutting`. `loop` then fits a `network` of one of the `presets` with its
`optimisers`. Only the last steps import torch, so the processes that prepare the text start fast.

The preset `small` is cheap for three reasons. A word's embedding is the sum of vectors for the
word, its stem and its last one, two and three letters. The softmax runs over the words of the
batch. And the blocks are trained with Muon.

Where the device has bfloat16, the model's and Muon's matrix products use it, while the weights and
the optimisers' state stay in float32. Another thread makes the batches ahead of the device, and the
loss holds the logits of only a part of a batch at a time.
"""
