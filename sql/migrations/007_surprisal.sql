alter table runs add column context varchar;
alter table runs add column pll varchar;
comment on column runs.kind is 'The kind of model: causal or masked.';
comment on column runs.context is 'For a masked model: whether it reads the whole sentence, or the prefix up to the target.';
comment on column runs.pll is 'For a masked model: its pseudo-log-likelihood, word-l2r, original or none.';

alter table scores add column n_pieces_correct integer;
alter table scores add column n_pieces_wrong integer;
comment on column scores.n_pieces_correct is 'How many pieces the correct form has; null in what format 5 scored.';
comment on column scores.n_pieces_wrong is 'How many pieces the wrong form has; null in what format 5 scored.';

alter table sentences add column extra map(varchar, varchar);
alter table sentences add column region_of_interest integer[];
comment on column sentences.extra is 'In a file of single sentences: its own columns, as text. A pair has them in items.extra.';
comment on column sentences.region_of_interest is 'The positions of the words that the file singles out, if it does.';

comment on column items.needs_suffix is 'Whether words after the target may decide its form, as when the controller comes last. Only a masked model that reads the whole sentence gives it a margin.';
comment on column skipped.experiment is 'The intervention that left it out; activations or surprisal for words that lack those; else null.';

-- One row is a word's score in a run. `word_scores` joins it to its sentence.
create table agreebase_word_scores (
    run varchar not null, -- The run's name.
    sentence_id bigint not null, -- The word's sentence.
    item_id bigint, -- The item whose wrong version this is; null for the sentence as it is written.
    position integer not null, -- The word's place in this version of the sentence, from 1.
    token_position integer, -- Its position in tokens; null for a word that the wrong version changes.
    changed_form varchar, -- The word, if the wrong version changes it.
    n_pieces integer not null, -- The pieces that belong to it. One that spans two words belongs to the first.
    surprisal double, -- In bits: the plain sum over its pieces. Null if it has none, or if the model could not score it.
    logp_end double -- The natural-log probability that the word ends there; 0 where that is not scored.
);
