"""Probes: classifiers that read a label from stored word vectors.

A probe is fitted for one cell and one seed. A cell is a set of words, such as the nouns of the
prefix, and an analysis is a list of cells. `probe` plans a study's analyses from `cells`, `fitting`
takes each cell through `logistic` or `sparse`, `accuracy` measures the predictions, and `results`
stores them. `transfer` tests one cell's probes on another, and `sides` makes two such cells of
words that the user chooses.
"""
