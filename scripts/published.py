"""Our scores beside the published ones in the real data. Prints the tables of the manual."""

import argparse
import ast
import re
from pathlib import Path

import polars as pl
from transformers import AutoModelForCausalLM, AutoTokenizer

from agreebase import Warehouse
from agreebase.ingest import add, ingest
from agreebase.ingest.models.spec import ModelSpec
from agreebase.progress import Console

GPT2 = "openai-community/gpt2"
MASKED = {
    "bert-base-cased": "google-bert/bert-base-cased",
    "roberta-base": "FacebookAI/roberta-base",
}
PLLS = {"word-l2r": "AdjustedPLL_l2r", "original": "OriginalPLL"}
"""Our name for each pseudo-log-likelihood, and Kauf and Ivanova's."""
PLAIN = {"layers": "none", "conditions": "none", "progress": Console()}
GAP = (pl.col("ours") - pl.col("published")).abs()


def goldberg(warehouse, data, limit=None):
    """For each pair: his difference of logits, our margin, and whether the texts are the same."""
    add(warehouse, data / "pairs/gulordava/generated.tab", dataset="gulordava")
    model = "google-bert/bert-base-uncased"
    run = ingest(warehouse, model, datasets="gulordava", limit=limit, pll="none", **PLAIN).run
    ours = warehouse.query(
        "select ordinal, predictions.text, target_margin as ours "
        "from predictions join sentences using (sentence_id) "
        "where run = ? and predictions.dataset = 'gulordava' and condition = 'none'",
        [run],
    )
    lines = (data / "published/goldberg/gulordava_results_base.txt").read_text().splitlines()[1:]
    his = []
    for ordinal, line in enumerate(lines, 1):
        cells = line.split("\t")
        if len(cells) == 7:
            text = ast.literal_eval(cells[6]).decode().replace("***mask***", cells[2])
            his.append((ordinal, float(cells[3]) - float(cells[5]), text))
    his = pl.DataFrame(his, ["ordinal", "published", "his_text"], orient="row")
    both = his.join(ours, on="ordinal")
    is_same = [_words(text) == _words(other) for text, other in both["text", "his_text"].rows()]
    return both.with_columns(is_same=pl.Series(is_same))


def _words(text):
    """Cut a text as BERT does, for which a space beside punctuation changes nothing."""
    return re.findall(r"\w+|\S", text.lower())


def kauf_and_ivanova(warehouse, data, model, pll, limit=None):
    """For each sentence: their pseudo-log-likelihood, and ours."""
    dataset = f"{model}_EventsAdapt_{PLLS[pll]}"
    add(warehouse, data / f"published/kauf-ivanova/{dataset}.csv", format="sentences")
    run = ingest(warehouse, MASKED[model], datasets=dataset, pll=pll, limit=limit, **PLAIN).run
    return warehouse.query(
        "select any_value(extra['PLL score'])::double as published, "
        "-sum(surprisal) * ln(2) as ours "
        "from word_scores join sentences using (sentence_id, dataset) "
        "where run = ? and dataset = ? group by sentence_id",
        [run, dataset],
    )


def sap(warehouse, data, *, with_space, limit=None):
    """For each word: SAP's surprisal in bits, and ours. SAP puts a space before the first word."""
    columns = "sentence=Sentence,region=disambPosition,id=item"
    add(warehouse, data / "pairs/sap/items_Agreement.pivot.csv", dataset="sap", columns=columns)
    options = {"model": GPT2}
    if with_space:
        folder = ModelSpec(GPT2).find().model.folder
        options = {
            "model": AutoModelForCausalLM.from_pretrained(folder),
            "tokenizer": AutoTokenizer.from_pretrained(folder, add_prefix_space=True),
            "run": "gpt2-space",
        }
    run = ingest(warehouse, datasets="sap", limit=limit, **options, **PLAIN).run
    ours = warehouse.query(
        "select text, extra['condition'] as condition, position::bigint as position, in_region, "
        "surprisal as ours from word_scores join sentences using (sentence_id, dataset) "
        "where run = ? and dataset = 'sap'",
        [run],
    )
    theirs = pl.read_csv(data / "published/sap/items_Agreement.gpt2.csv").select(
        text="Sentence", position=pl.col("word_pos") + 1, published="sum_surprisal_base2"
    )
    return theirs.join(ours, on=["text", "position"])


def blimp(warehouse, data, model, **options):
    """For each of BLiMP's files: the accuracy by whole sentences, and by targets."""
    added = add(warehouse, sorted(data.glob("pairs/blimp/*.jsonl")))
    datasets = [file.dataset for file in added]
    run = ingest(warehouse, model, datasets=datasets, **PLAIN, **options).run
    return warehouse.query(
        "select run, dataset, avg(is_sentence_correct::integer), avg((target_margin > 0)::integer) "
        "from predictions where run = ? and list_contains(?, dataset) group by all order by all",
        [run, datasets],
    )


def main():
    parts = ["goldberg", "sentences", "sap", "blimp"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--dtype", default="auto", help="For BLiMP.")
    parser.add_argument("--db", default="published.duckdb")
    arguments = parser.parse_args()
    warehouse = Warehouse(arguments.db, create=True)
    data = arguments.data
    parts = arguments.only or parts
    settings = [(model, pll) for pll in PLLS for model in MASKED]
    pl.Config.set_tbl_rows(50)

    if "goldberg" in parts:
        n_right = (pl.col("ours", "published") > 0).sum()
        print(goldberg(warehouse, data).group_by("is_same").agg(pl.len(), n_right, gap=GAP.max()))
    if "sentences" in parts:
        for model, pll in settings:
            rows = kauf_and_ivanova(warehouse, data, model, pll)
            print(model, pll, rows.select(pl.len(), gap=GAP.max()))
    if "sap" in parts:
        for with_space in (False, True):
            rows = sap(warehouse, data, with_space=with_space)
            by_place = rows.group_by(is_first=pl.col("position") == 1)
            print(by_place.agg(pl.len(), mean=GAP.mean(), most=GAP.max()))
            print(rows.filter("in_region").group_by("condition").agg(pl.mean("ours", "published")))
    if "blimp" in parts:
        print(blimp(warehouse, data, GPT2, dtype=arguments.dtype))
        for model, pll in settings:
            print(blimp(warehouse, data, MASKED[model], pll=pll, dtype=arguments.dtype))


if __name__ == "__main__":
    main()
