-- One row is a selected item of a run that lacks a counterpart in some selected dataset of its family.
-- A family is a dataset with all that was derived from it, and counterparts come from one of its items.
with recursive origins as (
    select item_id, item_id as origin_id, dataset as family from items where source_item_id is null
    union all
    select items.item_id, origin_id, family from items inner join origins on items.source_item_id = origins.item_id
)

select run as unshared_run, item_id as unshared_id
from (select distinct predictions.item_id, predictions.run, predictions.dataset from {source})
inner join origins using (item_id)
qualify count(distinct dataset) over (partition by run, origin_id) < count(distinct dataset) over (partition by run, family)
