"""Factorial experiments from a template, which is a TOML file. `docs/templates.md` describes it.

A *construction* is a sentence with *slots*. A *frame* is one choice of words for the slots. A
*cell* is a construction with one level of each factor. Every frame has a sentence in every cell.

These modules read a template:

    faults          the error that names a place in it, and checks of TOML's types
    lexicon         features, words, and word lists with their forms
    constructions   a construction's slots, fixed words and marks
    spelling        how a word changes with the next, as *a* does before a vowel
    design          what the factors set, and the cells
    template        the whole file

These make its items:

    frames          draws frames, each of them once, with all words used about equally
    filling         puts a frame's words into a cell, each in its form
    marking         writes those words as a marked sentence for each target
    table           writes the rows as a file of stimuli
"""
