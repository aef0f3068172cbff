-- One row is a sentence, or an item's wrong version, whose words lack their surprisal in a run.
-- A sentence of no item comes once all its dataset's items are chosen. In a dataset without items, the limit counts those.
with chosen as (
    select dataset, item_id, sentence_id
    from items
    where list_contains($datasets, dataset) and ($item_ids::bigint[] is null or item_id in (select unnest($item_ids::bigint[])))
    order by item_id
    limit $limit
),

lone as (
    select dataset, sentence_id
    from sentences
    anti join items using (sentence_id)
    where dataset not in (select dataset from items anti join chosen using (item_id))
        and ($sentence_ids::bigint[] is null or sentence_id in (select unnest($sentence_ids::bigint[])))
    qualify dataset in (select dataset from items) or row_number() over (partition by dataset order by sentence_id) <= $limit
),

versions as (
    select dataset, sentence_id, item_id from chosen
    union
    select dataset, sentence_id, null from chosen
    union
    select dataset, sentence_id, null from lone
)

select sentence_id, item_id
from versions
anti join (select distinct sentence_id, item_id from agreebase_word_scores where run = $run) as done
    on versions.sentence_id = done.sentence_id and coalesce(versions.item_id, 0) = coalesce(done.item_id, 0)
where list_contains($wanted, dataset)
