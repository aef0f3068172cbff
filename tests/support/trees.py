"""CoNLL-U from a short notation: `form/lemma/UPOS/marks/head/deprel`, with `+` for no space after.

The marks are letters, then any features in full: `s3;Case=Erg`. An empty lemma is the form. A bare
form, with no slashes, is a contraction of the next two words.

This also runs beside the code of earlier releases, so it imports nothing.
"""

_MARKS = {
    "m": "Gender=Masc",
    "f": "Gender=Fem",
    "s": "Number=Sing",
    "p": "Number=Plur",
    "3": "Person=3",
    "R": "PronType=Rel",
    "N": "Tense=Pres",
    "A": "Tense=Past",
    "F": "VerbForm=Fin",
    "P": "VerbForm=Part",
}

FRIENDS = (
    "Les/le/DET/p/3/det vieux//ADJ/mp/3/amod amis/ami/NOUN/mp/13/nsubj du de//ADP//6/case "
    "le//DET/ms/6/det juge//NOUN/ms/3/nmod que//PRON/R/11/obj mon//DET/s/9/det "
    "père//NOUN/ms/11/nsubj a/avoir/AUX/s3NF/11/aux:tense "
    "rencontrés/rencontrer/VERB/mpP/3/acl:relcl sont/être/AUX/p3NF/13/aux "
    "partis/partir/VERB/mpP/0/root+ .//PUNCT//13/punct"
)


def conllu(*sentences):
    """Return a CoNLL-U file of sentences in the short notation."""
    return "".join(_block(sentence) for sentence in sentences)


def _block(sentence):
    lines = []
    position = 1
    for word in sentence.split():
        if "/" in word:
            lines.append(_word_line(position, word))
            position += 1
        else:
            lines.append(f"{position}-{position + 1}\t{word}" + "\t_" * 8)
    return "\n".join(lines) + "\n\n"


def _word_line(position, word):
    form, lemma, upos, marks, head, deprel = word.removesuffix("+").split("/")
    letters, *in_full = marks.split(";")
    feats = "|".join([_MARKS[letter] for letter in letters] + in_full) or "_"
    misc = "SpaceAfter=No" if word.endswith("+") else "_"
    cells = [str(position), form, lemma or form, upos, "_", feats, head, deprel, "_", misc]
    return "\t".join(cells)


def relative(noun, marks, participle, between=""):
    """Return *Voici la NOUN qu'il a PARTICIPLE*, with any words of `between` after the noun."""
    verb = 7 + len(between.split())
    return (
        f"Voici//VERB//0/root la/le/DET//3/det {noun}//NOUN/{marks}/1/obj {between} "
        f"qu'/que/PRON/R/{verb}/obj+ il//PRON/s/{verb}/nsubj a/avoir/AUX/s3NF/{verb}/aux "
        f"{participle}//VERB/P/3/acl:relcl"
    )
