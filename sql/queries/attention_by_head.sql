-- Each head's mean weight on the controller, the attractors and the relativizer, its entropy, and how an attractor moves those.
with by_measure as (
    select
        *,
        unnest(['controller', 'attractors', 'relativizer', 'entropy']) as measure,
        unnest([on_controller, on_attractors, on_relativizer, entropy]) as figure,
        unnest([even_weight, even_weight * n_attractors, even_weight, null]) as if_even
    from head_attention
    where not is_repeat
),

figures as (
    select
        struct_pack(run, dataset, phenomenon, feature, query, layer, head, measure) as cell,
        cluster_id, value, figure, if_even,
        false as is_share,
        n_attractors > 0 as has_attractor,
        true as is_averaged
    from by_measure
    where figure is not null
),

baselines as (
    select cell as same_cell, avg(if_even) as even_weight from figures group by cell
)

select
    cell.*,
    n, mean,
    case when mean_low < 0 then 0 else mean_low end as mean_low,
    case when cell.measure != 'entropy' and mean_high > 1 then 1 else mean_high end as mean_high,
    even_weight, effect, effect_low, effect_high, n_compared, n_values, df, effect_df
from agreebase_means_and_attraction('figures')
inner join baselines on cell is not distinct from same_cell
order by cell.run, cell.dataset, cell.phenomenon, cell.feature, cell.query, cell.measure, cell.layer, cell.head
