-- One row is a measure of people's responses to a dataset, with the runs that have a figure to set beside it.
select dataset, measure, model_measure, list(distinct run) as runs
from (select distinct dataset, measure, model_measure, text_id, span from agreebase_trials)
left join agreebase_model_figures using (model_measure, text_id, span)
where {scope}
group by dataset, measure, model_measure
order by dataset, measure, model_measure
