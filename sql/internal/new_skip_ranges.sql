-- Stores a run's skips under masks as ranges. Among consecutive ids, an id minus its rank is constant.
insert into agreebase_skip_ranges
select $run as run, dataset, condition, min(skip_id) as first_skip_id, max(skip_id) as last_skip_id
from (
    select dataset, condition, skip_id, skip_id - dense_rank() over (partition by condition order by skip_id) as stretch
    from (select dataset, item_id, reason, condition from agreebase_skips where {is_under_mask})
    inner join agreebase_item_skips using (item_id, reason)
)
group by dataset, condition, stretch
order by condition, first_skip_id
