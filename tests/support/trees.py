"""CoNLL-U from a short notation: `form/lemma/UPOS/marks/head/deprel`, with `+` for no space after.

The marks are letters, then any features in full: `s3;Case=Erg`.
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


def conllu(*sentences):
    blocks = []
    for sentence in sentences:
        lines, position = [], 1
        for word in sentence.split():
            misc = "SpaceAfter=No" if word.endswith("+") else "_"
            if "/" not in word:  # a contraction of the next two words
                lines.append(f"{position}-{position + 1}\t{word}" + "\t_" * 8)
                continue
            form, lemma, upos, marks, head, deprel = word.removesuffix("+").split("/")
            letters, *others = marks.split(";")
            feats = "|".join([*(_MARKS[letter] for letter in letters), *others]) or "_"
            lines.append(
                "\t".join(
                    [str(position), form, lemma or form, upos, "_", feats, head, deprel, "_", misc]
                )
            )
            position += 1
        blocks.append("\n".join(lines) + "\n\n")
    return "".join(blocks)


FRIENDS = (
    "Les/le/DET/p/3/det vieux//ADJ/mp/3/amod amis/ami/NOUN/mp/13/nsubj du de//ADP//6/case le//DET/ms/6/det "
    "juge//NOUN/ms/3/nmod que//PRON/R/11/obj mon//DET/s/9/det père//NOUN/ms/11/nsubj a/avoir/AUX/s3NF/11/aux:tense "
    "rencontrés/rencontrer/VERB/mpP/3/acl:relcl sont/être/AUX/p3NF/13/aux "
    "partis/partir/VERB/mpP/0/root+ .//PUNCT//13/punct"
)


def relative(noun, marks, participle, between=""):
    """Voici la NOUN [et/CCONJ X] qu'il a PARTICIPLE."""
    at = 7 + len(between.split())
    return (
        f"Voici//VERB//0/root la/le/DET//3/det {noun}//NOUN/{marks}/1/obj {between} qu'/que/PRON/R/{at}/obj+ "
        f"il//PRON/s/{at}/nsubj a/avoir/AUX/s3NF/{at}/aux {participle}//VERB/P/3/acl:relcl"
    )
