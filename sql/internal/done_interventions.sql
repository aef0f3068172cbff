-- One row is an intervention that a run has scored or skipped on an item.
-- A bfloat16 score that a wider band has made close is not done.
select item_id, intervention
from intervention_scores
where run = $run and experiment = $experiment
    and (is_rescored is not false or least(abs(margin), abs(baseline_margin)) >= $band)
union all
select item_id, condition from skipped where run = $run and experiment = $experiment
