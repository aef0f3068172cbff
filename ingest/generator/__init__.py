"""Controlled stimuli: French sentences with gold trees, and the experiments of `templates`.

`grammar` draws one sentence from the words of `lexicon.toml`, `words` spells it as CoNLL-U, and
`writing` fills a file with a balanced design of them.
"""
