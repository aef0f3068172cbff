-- One row is a sentence on which a precision's error is measured: a seeded sample of the datasets that a job works on.
-- Those with an item come first, since they have a margin.
with wanted as (
    select dataset from items where item_id in (select unnest($item_ids::bigint[]))
    union
    select dataset from sentences where sentence_id in (select unnest($sentence_ids::bigint[]))
)

select sentence_id
from sentences
where dataset in (select dataset from wanted)
order by sentence_id not in (select sentence_id from items), md5(text), sentence_id
limit $limit
