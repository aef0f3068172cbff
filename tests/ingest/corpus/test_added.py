"""What `add` tells of each file."""

from agreebase.ingest import add

from support.reading import save, table


def test_the_counts_of_many_files_are_summed(warehouse, cli):
    for n in range(12):
        save(f"lists/{n}.csv", table(f"[Les {n} amis] {{sont|est}} là.", "Un [ami] {est|est} là."))
    add(warehouse, "lists/0.csv", dataset="lists", language="fr")
    lines = cli("add", "lists", "--language", "fr").stdout.splitlines()
    assert lines[-5] == "In all, from 11 files -> dataset lists"
    openings = [" ".join(line.split()[:2]) for line in lines[-4:]]
    assert openings == ["22 sentences", "11 items", "11 of", "11 skipped:"]


def test_items_that_lack_a_target_or_a_whole_controller_are_counted(warehouse, cli):
    marked = [
        "La vieille [voisine] de mes tantes {est|sont} là.",
        "La [voisine] ne {est|sont} pas.",
    ]
    pairs = "good,bad\nIls sont là.,Il sont là.\nElles sont là.,Elle sont là.\nIl est,Il sont\n"
    paths = [save("marked.csv", table(*marked)), save("pairs.csv", pairs)]
    told = cli("add", *paths, "--language", "fr").stdout
    assert "(stimuli, language fr)" in told
    assert "1 of them cannot have their controller masked" in told
    assert "2 of them have no single target" in told


def test_a_value_that_contradicts_its_forms_is_named_by_line(warehouse, cli):
    rows = [
        "sentence,value",
        "La [page] qu'il a {lue|lues},Sing",
        "La [page] qu'il a {vue|vues},Plur",
        "Le [chat] {est|sont} là,Plur",
    ]
    told = cli("add", save("a.csv", "\n".join(rows)), "--language", "fr")
    assert told.codes == ["value-contradicts-forms"]
    assert "line 3 (vue / vues: Sing, not Plur); line 4 (est / sont: Sing, not Plur)" in told.stderr
    assert "line 2" not in told.stderr


def test_an_older_encoding_is_named_with_a_word_that_would_show_a_mistake(warehouse, cli):
    content = "good,bad\nLes œufs qu’il a achetés sont là,Les œufs qu’il a acheté sont là\n"
    told = cli("add", save("a.csv", content.encode("cp1252"))).stdout
    assert "Windows-1252" in told
    assert "“œufs”" in told
    assert "--encoding" in told
