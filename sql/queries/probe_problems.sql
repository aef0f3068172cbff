-- The cells that were too small, had one class or did not converge, and those that were sampled.
select
    run, dataset, phenomenon, feature, split, layer, analysis, pattern, predicate,
    coalesce(nullif(concat_ws(' ', region, upos, slot, dimension_set), ''), 'all words') as cell,
    case when status = 'ok' then 'sampled' else status end as problem,
    max(n_words) as n_words,
    max(n_sampled) as n_sampled,
    count(*) as n_seeds
from probes
inner join probe_analyses using (analysis_id)
where status != 'ok' or n_sampled < n_words
group by all
order by all
