-- Each unit's rank by attribution, on training clusters. An estimate is from a gradient, and is no patch: those are in `patches`.
select
    run, dataset, phenomenon, feature, donor_kind, component, role, layer,
    case when component = 'head' then unit_index + 1 end as head,
    case when component != 'head' then unit_index end as unit,
    row_number() over (
        partition by run, dataset, phenomenon, feature, component, role order by abs(estimate) desc, layer, unit_index
    ) as rank,
    estimate, n
from agreebase_attributions
order by run, dataset, phenomenon, feature, component, role, rank
