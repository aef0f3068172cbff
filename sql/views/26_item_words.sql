-- One row is a word of an item's correct or wrong version, with its surprisal in a run. It needs `ingest --surprisal`.
create or replace view item_words as
with versions as (
    select
        dataset, item_id, sentence_id, target_position, target_end_position,
        unnest([true, false]) as is_grammatical
    from items
)

select
    words.run, -- The run's name.
    versions.dataset, -- The dataset's name.
    versions.item_id, -- The item. Join `unmasked` or `results.DATASET` using (run, item_id) for its other columns.
    versions.is_grammatical, -- True in the correct version, and false in the wrong one.
    words.position, -- The word's place in this version, from 1.
    case
        when words.token_position < target_position then words.token_position - target_position
        when words.token_position > target_end_position then words.token_position - target_end_position
        when target_position is not null then 0
    end as from_target, -- 0 for each word of the target, -1 just before it and 1 just after it, in both versions. Null with no single target.
    coalesce(words.changed_form, tokens.form) as form, -- The word.
    words.surprisal, -- In bits: the plain sum over its pieces. Null if it has none, or if the model could not score it.
    words.n_pieces, -- The pieces that belong to it. One that spans two words belongs to the first.
    words.token_position -- Its position in tokens and item_tokens; null for a word that the wrong version changes.
from versions
inner join agreebase_word_scores as words
    on versions.sentence_id = words.sentence_id
        and coalesce(words.item_id, 0) = case when is_grammatical then 0 else versions.item_id end
left join tokens on words.sentence_id = tokens.sentence_id and words.token_position = tokens.position;
