-- People's mean for each item, version, sentence or word, beside each run's figure for it.
with means as (
    select
        dataset, phenomenon, feature, measure, model_measure, item_id, sentence_id, is_grammatical, position, cell, cluster_id,
        text_id, span,
        case when count(n) = count(*) then sum(n)::bigint end as n_responses,
        sum(coalesce(n, 1) * figure) / sum(coalesce(n, 1)) as people
    from agreebase_trials
    where not is_of_cell
    group by all
)

select
    run, dataset, phenomenon, feature, measure, model_measure, item_id, sentence_id, is_grammatical, position, cell, cluster_id,
    n_responses, people, model
from means
left join agreebase_model_figures using (model_measure, text_id, span)
order by dataset, measure, run, sentence_id, item_id, is_grammatical desc, position
