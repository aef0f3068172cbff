-- One row is a dataset, with how many of the first items of some datasets are its own; null if all of its own are.
with placed as (
    select dataset, row_number() over (order by item_id) as place
    from items
    where list_contains($datasets, dataset) and ($item_ids::bigint[] is null or item_id in (select unnest($item_ids::bigint[])))
)

select dataset, nullif(count(*) filter (where place <= $limit), count(*)) as n_chosen from placed group by dataset
union all
-- Without items, the limit counts a dataset's sentences.
select dataset, if($limit < count(*), $limit, null)
from sentences
where list_contains($datasets, dataset) and dataset not in (select dataset from items)
    and ($sentence_ids::bigint[] is null or sentence_id in (select unnest($sentence_ids::bigint[])))
group by dataset
