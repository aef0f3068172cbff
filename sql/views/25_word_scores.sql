-- One row is a word of a sentence, or of an item's wrong version, with its surprisal in a run. To compare an item's two versions, use `item_words`.
create or replace view word_scores as
with targets as (
    select sentence_id, flatten(list(range(target_position, target_end_position + 1))) as positions
    from items
    where target_position is not null
    group by sentence_id
)

select
    agreebase_word_scores.run,
    sentences.dataset,
    agreebase_word_scores.sentence_id,
    sentences.source_id,
    agreebase_word_scores.item_id,
    case
        when sentences.region_of_interest is not null
            then list_contains(sentences.region_of_interest, coalesce(token_position, 0))
        when items.item_id is null then list_contains(targets.positions, token_position)
        else coalesce(token_position, items.target_position) between items.target_position and items.target_end_position
    end as in_region, -- Whether it is in the file's region of interest, or else is a target; null if neither is known.
    agreebase_word_scores.position,
    coalesce(changed_form, tokens.form) as form, -- The word.
    agreebase_word_scores.n_pieces,
    agreebase_word_scores.surprisal,
    agreebase_word_scores.logp_end,
    agreebase_word_scores.token_position
from agreebase_word_scores
inner join sentences on agreebase_word_scores.sentence_id = sentences.sentence_id
left join tokens on agreebase_word_scores.sentence_id = tokens.sentence_id and token_position = tokens.position
left join items on agreebase_word_scores.item_id = items.item_id
left join targets on agreebase_word_scores.sentence_id = targets.sentence_id;
