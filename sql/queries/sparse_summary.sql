-- The paper's three numbers (a small set of dimensions, all, all but that set), beside a random set of that size.
with sets as (
    select
        a.analysis_id,
        a.dimension_set,
        avg(len(a.dimensions)) as n_dimensions,
        -- Jaccard's index between two seeds' sets: what they share, of all that either has.
        avg(len(list_intersect(a.dimensions, b.dimensions)) / len(list_distinct(a.dimensions || b.dimensions)))
            filter (where a.seed != b.seed and a.dimension_set in ('selected', 'random')) as seed_agreement
    from probes as a
    inner join probes as b on a.analysis_id = b.analysis_id and a.dimension_set = b.dimension_set
    group by all
)

select
    run, dataset, phenomenon, feature, split, layer, dimension_set, n_dimensions, seed_agreement,
    n_test, accuracy, sd, ci_low, ci_high, balanced_accuracy, majority_baseline, control_accuracy, is_converged, is_stale,
    balanced_low, balanced_high, balanced_control, chance
from probe_means
inner join sets using (analysis_id, dimension_set)
inner join agreebase_probe_analyses using (analysis_id)
where subset = 'all'
order by
    run, dataset, phenomenon, feature, split, layer,
    list_position(['selected', 'random', 'all', 'without_selected'], dimension_set)
