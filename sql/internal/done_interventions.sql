-- One row is an intervention that a run has scored or skipped on an item.
select item_id, intervention from intervention_scores where run = $run and experiment = $experiment
union all
select item_id, condition from agreebase_skips where run = $run and experiment = $experiment
