-- The vector of each direction that was fitted, of length 1.
select run, dataset, phenomenon, feature, method, first_layer as layer, predicate, direction
from agreebase_directions
inner join (
    select distinct run, dataset, phenomenon, feature, method, first_layer, predicate, intervention
    from interventions
    where experiment = 'direction'
) using (run, dataset, intervention)
order by run, dataset, phenomenon, feature, layer, predicate, method
