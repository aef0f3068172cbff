-- One row is a run and an item that all the conditions shown of its study cover.
with shown as (
    select predictions.run, predictions.dataset, predictions.phenomenon, predictions.feature,
        list(distinct predictions.condition) as conditions
    from {source}
    group by all
)

select scored.run, scored.item_id
from predictions as scored
inner join shown
    on scored.run = shown.run and scored.dataset = shown.dataset
        and scored.phenomenon is not distinct from shown.phenomenon
        and scored.feature is not distinct from shown.feature
where scored.condition = 'none' or scored.is_target_fair or not {takes_fair_targets}
group by scored.run, scored.item_id
having list_has_all(list(scored.condition), any_value(shown.conditions))
