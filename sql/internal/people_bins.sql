-- One row is a bin of stimuli that a run gives like figures, with people's mean. No bin has under five stimuli.
with pairs as (
    select
        struct_pack(
            run, dataset, phenomenon, feature, measure, model_measure,
            is_grammatical := case when model_measure = 'error probability' then is_grammatical end
        ) as part,
        cluster_id, model, people,
        count(*) over (partition by part) as n_in_all,
        (row_number() over (partition by part order by model, sentence_id, item_id, is_grammatical, position) - 1)
            * least(8, n_in_all // 5) // n_in_all as bin
    from people_by_item
    where {scope}
),

binned as (
    select *, dense_rank() over (order by part, bin) as cell_id from pairs where n_in_all >= 15
),

totals as (
    select
        cell_id, '' as measure, false as is_share, '' as stratum, 1 as arm, 1 as sign, cluster_id,
        count(*) as n, sum(people) as total
    from binned
    group by cell_id, cluster_id
)

select part.*, model, n, estimate as people, low as people_low, high as people_high
from agreebase_estimates('totals')
inner join (select cell_id, any_value(part) as part, avg(model) as model from binned group by cell_id) using (cell_id)
order by cell_id
