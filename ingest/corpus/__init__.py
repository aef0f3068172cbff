"""The steps of `add`, which takes files to sentences, and sentences to items.

In the order in which a file meets them:

    files        opens what the user named, and chooses each file's dataset
    versions     says which stored files an update replaces, and recalls their options
    extraction   decides how a file is read and what it is searched for, and finds its items
    parsing      gives raw text its trees, and pairs their controllers
    history      says what a dataset holds already, and refuses a file that conflicts with it
    staging      writes the new rows aside, and then commits them all at once
    update       puts those in the place of an earlier version's, by `matching` the two, and
                 keeps the `stored_results` that are still true; its `control_sets` follow
    design       declares the factors and the frames of a dataset
    clusters     finds its repeats, twins and independent sets of items
    added        counts what each file gave, and words that for the user
"""
