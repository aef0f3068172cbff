-- One row is a run's mean surprisal of a word, in all of a dataset's texts or in their regions of interest.
with scored as (
    select
        run, dataset, surprisal,
        unnest(['all', case when in_region then 'in the region of interest' end]) as words,
        hash(text) as cluster_id
    from word_scores
    inner join (select sentence_id, text from sentences) using (sentence_id)
    where surprisal is not null and ({scope})
),

totals as (
    select
        run, dataset, words, cluster_id,
        dense_rank() over (order by dataset, words, run) as cell_id,
        '' as measure, false as is_share, '' as stratum, 1 as arm, 1 as sign, count(*) as n, sum(surprisal) as total
    from scored
    where words is not null
    group by run, dataset, words, cluster_id
)

select run, dataset, words, n, n_clusters as n_texts, estimate as surprisal, low as ci_low, high as ci_high
from agreebase_estimates('totals')
inner join (select distinct cell_id, run, dataset, words from totals) using (cell_id)
order by cell_id
