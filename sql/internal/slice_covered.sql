-- One row is a run and an item that all the conditions shown of its study cover.
with shown as (
    select predictions.run, predictions.dataset, predictions.phenomenon, predictions.feature,
        list(distinct predictions.condition) as conditions
    from {source}
    group by all
)

select own.run, own.item_id
from predictions as own
inner join shown
    on own.run = shown.run and own.dataset = shown.dataset
        and own.phenomenon is not distinct from shown.phenomenon and own.feature is not distinct from shown.feature
where own.condition = 'none' or own.is_target_fair or not {takes_fair_targets}
group by own.run, own.item_id
having list_has_all(list(own.condition), any_value(shown.conditions))
