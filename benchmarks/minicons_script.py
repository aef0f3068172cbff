"""What a researcher would write instead of `agreebase ingest`.

    python minicons_script.py MODEL STIMULI.csv

For each stimulus it prints both forms' log-probabilities and the margin of the whole sentences,
from one pass of each.
"""

import csv
import json
import re
import sys
from pathlib import Path

from minicons.scorer import IncrementalLMScorer

BATCH_SIZE = 32

model, stimuli = sys.argv[1:]
scorer = IncrementalLMScorer(model, "cpu")
versions = []
for row in csv.DictReader(Path(stimuli).read_text("utf-8").splitlines()):
    plain = re.sub(r"\[|(:\w+)?]", "", row["sentence"])
    prefix, *forms, suffix = re.match(r"(.*) {(.*)\|(.*)}(.*)", plain).groups()
    versions += [(prefix, f"{prefix} {form}", f"{prefix} {form}{suffix}") for form in forms]

of_forms = []
of_sentences = []
for start in range(0, len(versions), BATCH_SIZE):
    batch = versions[start : start + BATCH_SIZE]
    sentences = [sentence for *_, sentence in batch]
    by_piece = scorer.compute_stats(scorer.prepare_text(sentences, bos_token=True))
    for (prefix, with_form, _), logps in zip(batch, by_piece, strict=True):
        first = len(scorer.tokenizer.tokenize(prefix))
        stop = len(scorer.tokenizer.tokenize(with_form))
        of_forms.append(sum(logps[first:stop]))
        of_sentences.append(sum(logps))

scores = []
for good in range(0, len(versions), 2):
    bad = good + 1
    scores.append((of_forms[good], of_forms[bad], of_sentences[good] - of_sentences[bad]))
print(json.dumps(scores))
