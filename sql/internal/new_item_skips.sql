-- Stores the reasons that no run has met before. Items that lack the same masks get consecutive ids, so ranges are long.
insert into agreebase_item_skips
select
    (select coalesce(max(skip_id), 0) from agreebase_item_skips)
        + row_number() over (order by dataset, reason, conditions, item_id) as skip_id,
    item_id, reason
from (
    select dataset, item_id, reason, list_sort(list(condition)) as conditions
    from (select dataset, item_id, reason, condition from agreebase_skips where {is_under_mask})
    anti join agreebase_item_skips using (item_id, reason)
    group by dataset, item_id, reason
)
order by skip_id
