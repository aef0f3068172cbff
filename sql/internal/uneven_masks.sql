-- One row is a selected mask that some of a dataset's stimuli cannot take in a run, and whether
-- their counterparts at the other levels can be told.
select run, dataset, condition, bool_and(is_known) as are_counterparts_known
from agreebase_uneven_masks
inner join items using (item_id)
semi join (select predictions.run, predictions.dataset, predictions.condition from {source})
    using (run, dataset, condition)
group by all
order by all
