-- Newman et al.'s two scores of each set that `derive targets` made. Each is a mean over its contexts.
with verbs as (
    select
        run, dataset, phenomenon, feature, source_item_id, cluster_id, target_margin,
        logp_correct + logp_end_correct as of_correct,
        logp_wrong + logp_end_wrong as of_wrong,
        -- Taken off before exp, so that improbable forms do not all round to 0.
        max(greatest(of_correct, of_wrong)) over (partition by run, source_item_id, dataset) as highest
    from predictions
    where condition = 'none' and is_target_fair and not is_repeat
        and dataset in (select dataset from agreebase_derivations where kind = 'targets')
),

contexts as (
    select
        struct_pack(run, dataset, phenomenon, feature) as cell,
        cluster_id,
        count(*) as n_verbs,
        avg((target_margin > 0)::integer) as share_of_verbs,
        sum(exp(of_correct - highest)) / sum(exp(of_correct - highest) + exp(of_wrong - highest)) as share_of_mass
    from verbs
    group by run, dataset, phenomenon, feature, source_item_id, cluster_id
),

cells as (
    select cell, dense_rank() over (order by cell) as cell_id, count(*) as n_contexts, sum(n_verbs)::bigint as n
    from contexts
    group by cell
),

figures as (
    select
        cell_id, unnest(['equal', 'model']) as measure, false as is_share, '' as stratum, 1 as arm, 1 as sign,
        cluster_id, n, unnest([of_verbs, of_mass]) as total
    from (
        select cell_id, cluster_id, count(*) as n, sum(share_of_verbs) as of_verbs, sum(share_of_mass) as of_mass
        from contexts
        inner join cells on contexts.cell is not distinct from cells.cell
        group by cell_id, cluster_id
    )
),

estimates as (
    select
        cell_id, measure, estimate,
        case when low < 0 then 0 else low end as low,
        case when high > 1 then 1 else high end as high
    from agreebase_estimates('figures')
)

select
    cell.run, cell.dataset, cell.phenomenon, cell.feature, n_contexts, n,
    equal.estimate as equally_weighted, equal.low as equally_weighted_low, equal.high as equally_weighted_high,
    model.estimate as model_weighted, model.low as model_weighted_low, model.high as model_weighted_high
from cells
inner join estimates as equal on cells.cell_id = equal.cell_id and equal.measure = 'equal'
inner join estimates as model on cells.cell_id = model.cell_id and model.measure = 'model'
order by cells.cell_id
