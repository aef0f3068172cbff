"""Probes: classifiers that read a label from stored word vectors."""
