-- One row is a run and a dataset that has some word scores: of how many sentences and wrong versions, and how many there are.
with scored as (
    select run, dataset, count(*) as n_scored
    from (select distinct run, sentence_id, item_id from agreebase_word_scores)
    inner join sentences using (sentence_id)
    where list_contains($runs::varchar[], run) and list_contains($datasets::varchar[], dataset)
    group by all
)

select run, dataset, n_scored, n_versions
from scored
inner join (
    select dataset, count(*) as n_versions from (select dataset from sentences union all select dataset from items) group by all
) using (dataset)
order by run, dataset
