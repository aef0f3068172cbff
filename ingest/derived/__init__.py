"""Control sets: datasets that `derive` makes from another, item by item.

Each kind is a `Deriver`, which turns one item into its variants, or says why it cannot:

    mirror       flips the controller's value, with the words that `agreeing` finds in its tree
    nonce        replaces the content words
    permuted     shuffles the words before the target
    targets      puts other verbs in the target's place

They share:

    base         the interface, and the seeded draws
    source       the stored items, as records again
    knowledge    what the source and the lexicons show of a language's words
    rewriting    a sentence with other words, and its item
    storing      the new rows, written aside and then committed at once
"""
