-- One row is a listed item's margin in a run under a condition. A mask has the fair target's, as in the charts. So in a
-- study of whole sentences, the target's margin with no mask is here too.
select
    item_id, run, condition, score,
    case when condition = 'none' then margin when is_target_fair then target_margin end as own_margin,
    case when is_target_fair then target_margin end as target_margin
from predictions
where {studies} and own_margin is not null and item_id in (select unnest($ids::bigint[]))
