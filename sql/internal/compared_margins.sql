-- One row is an item's margins with no mask in a run, for the sets of items that several runs scored and that have over $n.
select
    dataset, phenomenon, feature, run, item_id, score, margin,
    case when is_target_fair then target_margin end as target_margin
from predictions
where {studies} and condition = 'none'
    and dataset in (select dataset from items group by dataset, phenomenon, feature having count(*) > $n)
qualify count(*) over (partition by item_id) > 1
