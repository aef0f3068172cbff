-- One row is a word of a short item of a study, with an attractor if there is one.
with chosen as (
    select distinct on (run, dataset, phenomenon, feature) run, phenomenon, feature, item_id
    from predictions
    where {study} and condition = 'none' and controller_position is not null and not needs_suffix
    order by
        length(text) > 110, n_attractors is distinct from 1, controller_position = 1,
        not is_correct, length(text), item_id
)

select run, dataset, phenomenon, feature, position, form, upos, deprel, region, role, is_attractor, wrong_form
from item_tokens
inner join chosen using (item_id)
inner join (select item_id, wrong_form from items) using (item_id)
order by run, item_id, position
