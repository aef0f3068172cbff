-- One row is an item in a range of skips, with its reason. Runs and masks that share a range share its rows.
create or replace view agreebase_range_items as
select
    ranges.first_skip_id, -- The range's first row of `agreebase_item_skips`.
    ranges.last_skip_id, -- Its last row.
    agreebase_item_skips.reason,
    items.item_id,
    items.source_id,
    items.phenomenon,
    items.feature
from (
    select first_skip_id, last_skip_id, unnest(generate_series(first_skip_id, last_skip_id)) as skip_id
    from (select distinct first_skip_id, last_skip_id from agreebase_skip_ranges)
) as ranges
inner join agreebase_item_skips on ranges.skip_id = agreebase_item_skips.skip_id
inner join items on agreebase_item_skips.item_id = items.item_id;

-- One row is something left out, with the reason.
create or replace view skipped as
select
    agreebase_skips.*
from agreebase_skips
union all by name
select *
from (
    select dataset, run, condition, source_id, reason, phenomenon, feature, item_id
    from agreebase_skip_ranges
    inner join agreebase_range_items using (first_skip_id, last_skip_id)
    union all by name
    select dataset, reason, detail, 'responses' as experiment from agreebase_unmatched
);
