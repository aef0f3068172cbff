"""What agreebase knows of particular languages.

`text` tells a text's language and cuts it into sentences. `paradigms` gives a word's other forms,
from three sources: a lexicon (`unimorph`), rules (`rules`, `french`), and what the treebank itself
attests (`treebank`). `morphology` has the terms in which they are asked, and `spelling` says
whether an answer can be written in the word's place. `noun_groups` finds a noun's determiners
where there are no tags. For derived sets, `nominals` inflects a noun's group, and `elision` fits a
word to the next.

`dictionary_spelling` takes from a lexicon's forms what no text would write. `frequency` says how
common a word is.
"""
