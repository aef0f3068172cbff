"""Which of the ELTeC novels french-small was trained on."""

from agreebase.ingest.models.spec import FRENCH_SMALL, ModelSpec


def split_novels(folder):
    """Return the books by the held-out authors, and the rest.

    A file is named `ID_Author.txt.gz`, or `ID.txt.gz`.
    """
    held_out = (
        (ModelSpec(FRENCH_SMALL).find().model.folder / "held-out-authors.txt").read_text().split()
    )
    books = sorted(folder.glob("*.txt*"))
    unseen = [book for book in books if book.name.partition(".")[0].partition("_")[2] in held_out]
    if len(unseen) in (0, len(books)):
        raise SystemExit(
            f"{folder} must hold books named ID_Author.txt or ID_Author.txt.gz: some by the "
            f"held-out authors ({', '.join(held_out)}), and some by others."
        )
    return unseen, [book for book in books if book not in unseen]
