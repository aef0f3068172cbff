-- One row is an item for which a run lacks some of the conditions or layers asked for, and which those are.
with chosen as (
    select item_id, sentence_id
    from items
    where list_contains($datasets, dataset) and ($item_ids::bigint[] is null or item_id in (select unnest($item_ids::bigint[])))
    order by item_id
    limit $limit
),

settled as (
    select item_id, list(condition) as conditions, bool_or(condition is null) as is_skipped
    from (
        select item_id, condition from scores where run = $run
        union all
        select item_id, condition from skipped where run = $run and experiment is null
    )
    group by item_id
),

stored as (
    select sentence_id, item_id as owner_id, list(layer) as done_layers
    from (select distinct shard_id, sentence_id, item_id from activation_rows)
    inner join activation_files using (shard_id)
    where run = $run
    group by sentence_id, item_id
)

select
    item_id,
    [n for n in range(len($conditions)) if not list_contains(coalesce(conditions, []), $conditions[n + 1])] as treatments,
    [layer for layer in ($layers::integer[]) if not list_contains(coalesce(done_layers, []), layer)] as layers
from chosen
left join settled using (item_id)
left join stored on chosen.sentence_id = stored.sentence_id and chosen.item_id = coalesce(owner_id, chosen.item_id)
where is_skipped is not true and len(treatments) + len(layers) > 0
