"""Scoring: a `Batch` of items goes in and a `Result` comes out, as arrays, with no database.

Here is one item on its way through the bundled causal model. It is "Les amis du roi sont là.", with
the wrong form "est", scored as it is and with "Les amis" hidden. A test runs these lines, with the
`backend` that `registry.load_backend` gives for french-small on a CPU.

**1. The batch** (`batches.py`) speaks of *words*, whose *positions* count from 1. A *variant* is
the item under one *treatment*.

>>> import numpy as np
>>> from agreebase.ingest.arrays import Ragged, strings
>>> from agreebase.ingest.scoring.batches import UNMASKED, Batch, Items, Treatment, Variants
>>> items = Items(
...     item_id=np.array([1]),
...     sentence_id=np.array([1]),
...     text=strings(["Les amis du roi sont là."]),
...     wrong_form=strings(["est"]),
...     wrong_text=strings([""]),
...     target_position=np.array([5]),
...     target_end_position=np.array([5]),
...     word_starts=Ragged.of([[0, 4, 9, 12, 16, 21, 23]]),
...     word_ends=Ragged.of([[3, 8, 11, 15, 20, 23, 24]]),
... )
>>> variants = Variants(
...     item=np.array([0, 0]), treatment=np.array([0, 1]), words=Ragged.of([[], [1, 2]])
... )
>>> batch = Batch(items, variants, [UNMASKED, Treatment("mask_controller")])

**2. The alignment** (`causal/alignment.py`) speaks of the tokenizer's *pieces*, whose *places*
count from 0. Here a piece is a whole word: 1 starts a sentence, 120 is "sont" and 30 is "est". Each
form of each variant is a *sequence*, scored after the prefix that is common to the two forms. The
mask hides places 1 and 2 from the *treated* pieces: "roi", which predicts the form, and the form.

>>> prepared = backend.prepare(batch)
>>> sequences = prepared.alignment.sequences
>>> sequences.pieces.values.reshape(4, 6)
array([[  1,  13, 394,  36, 272, 120],
       [  1,  13, 394,  36, 272, 120],
       [  1,  13, 394,  36, 272,  30],
       [  1,  13, 394,  36, 272,  30]])
>>> sequences.first_scored, sequences.treatment
(array([5, 5, 5, 5]), array([0, 1, 0, 1]))
>>> sequences.treated.tolist(), sequences.treated_from
([[], [4], [], [4]], array([6, 5, 6, 5]))
>>> sequences.hidden.tolist()
[[], [1, 2], [], [1, 2]]

**3. The layout** (`causal/trees.py`, `layout.py`) speaks of *nodes*, which stand in the *columns*
of a forward pass's rows. The four sequences make one tree of six nodes: "<start> les amis du", and
then "roi" twice, untreated and treated. The forms are only predicted, so they are no nodes. Two
nodes of padding fill the row.

>>> (shape,) = prepared.layout.shapes
>>> shape
Shape(n_rows=1, length=8)
>>> inputs = prepared.layout.inputs(0, shape)
>>> inputs.pieces
array([  1,  13, 394,  36, 272, 272,   0,   0])
>>> inputs.depths
array([0, 1, 2, 3, 4, 4, 0, 0])
>>> inputs.seen_until
array([6, 6, 6, 6, 5, 6, 7, 8])
>>> inputs.treated_nodes, inputs.hidden_from, inputs.hidden_columns
(array([5]), array([0, 0]), array([1, 2]))

Only the two nodes of "roi" are *read*: they go through the output layer, each for both forms.

>>> inputs.reads, inputs.scored_reads, inputs.scored_pieces
(array([4, 5]), array([0, 0, 1, 1]), array([120,  30, 120,  30]))

**4. The engine** (`engine.py`, `attention.py`) builds the attention mask from those few integers.
Each row below is what one node sees. The second "roi" sees neither the first nor "les amis".

>>> import torch
>>> from agreebase.ingest.scoring.attention import Masks
>>> on_device = inputs._make(map(torch.from_numpy, inputs))
>>> masks = Masks(on_device, shape, prepared.layout.plain_mask, [None], None, torch.float32)
>>> (masks.of_block(0)[0, 0, :6, :6] == 0).long().numpy()
array([[1, 0, 0, 0, 0, 0],
       [1, 1, 0, 0, 0, 0],
       [1, 1, 1, 0, 0, 0],
       [1, 1, 1, 1, 0, 0],
       [1, 1, 1, 1, 1, 0],
       [1, 0, 0, 1, 0, 1]])

It runs the pass, with the depths as position ids. Its *readings* go by sequence again.

>>> readings = backend.engine.start(prepared.layout)()
>>> readings.by_piece.sums.round(1)
array([ -4. , -10.8,  -9. ,  -4.9])

**5. The result** has a row for each variant. With its subject hidden, the verb agrees with "roi".
`backend.start(prepared, dtype)` does these last two steps.

>>> scores = prepared.alignment.result(readings).scores
>>> scores.logp_correct.round(1), scores.logp_wrong.round(1)
(array([ -4. , -10.8]), array([-9. , -4.9]))
>>> scores.margin.round(1)
array([ 5. , -5.9])

`scorer.py` takes many batches through these steps at once, and scores close margins again in
float32. A masked model (`masked/`) differs in steps 2 and 3, with clozes in place of trees. Patches
take two rounds of steps 2 to 4 (`patching.py`), and `components/` makes them inside the blocks.
`network.py` joins the steps into a `Backend`, and
`selftest.py` finds out which of their shortcuts a model can take. `windows.py` cuts a text that is
too long for the model, so that each word has its surprisal. `inspection.py` reads attention and the
logit lens, in plain passes.
"""
