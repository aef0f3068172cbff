"""Finding and loading models, and all that depends on their architecture.

A model goes through these modules in turn:

1. `spec` turns its name into `files`, with `hub` for what must be downloaded. `python_models`
   does the same for a model that the user has loaded in Python.
2. `loading` reads a Hugging Face model onto its `devices`, and `tokenizer_setup` its tokenizer.
   `research_models` reads the formats of two papers' code.
3. `architecture` finds its blocks, and `module_architecture` those of a plain torch module.
   `components` finds the parts of a block, and `attention_weights` reads its attention.
   `precision` settles which layers compute in float32, and `kernels` which are replaced by faster
   ones. `overrides` holds the settings that would change a result, such as TF32, and restores them.
4. `tokenization` and `word_lists` cut texts into its pieces.

`facts` is what a loaded model says of itself, and `remembered` spares finding that out twice.
"""
