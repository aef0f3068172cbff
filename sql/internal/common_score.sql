-- One row is a group of studies that are compared, with its runs and a score that all of them have.
-- The keys are the columns that keep groups apart, each followed by a comma. The run may be one.
with selected as (
    select {keys}predictions.run as scored_by, predictions.score, predictions.is_target_fair
    from {source}
)

select
    * exclude (scored_by, score, is_target_fair, kind, context),
    list(distinct scored_by order by scored_by) as runs,
    agreebase_common_score(kind, context, score, is_target_fair) as common_score,
    count(distinct score) = 1 and min(score) = common_score as is_score_of_all
from selected
inner join (select run as scored_by, kind, context from runs) using (scored_by)
group by all
